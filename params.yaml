# wardflow's only configuration. A key that you leave out takes its default.

# Seeds everything that is random.
seed: 0

# Patients are divided by a salted hash of their id.
split:
  # Hashed with each patient's id. Changing it moves patients.
  salt: wardflow
  # Share that chooses models and thresholds.
  validation: 0.15
  # Share that is scored once per version.
  test: 0.15

# Time limits, retries and logs.
runs:
  # A stage that takes longer is stopped.
  stage_limit_minutes: 720.0
  # Waits before each new try at a source that is away or changing. Bad data get none.
  retry_seconds: [5.0, 30.0, 120.0]
  # Older logs are deleted after a run.
  keep_logs_days: 30

# Where shards, folds and sweeps run. Results are the same.
workers:
  # Jobs at once on this machine. null: one a core, up to 8.
  cores: null
  # A dask.distributed scheduler, such as tls://dask.example:8786. null: this machine.
  scheduler: null
  # How long to wait for the scheduler, or for a worker.
  wait_seconds: 60.0

# `wardflow serve`: schedules, and the Prefect server.
serve:
  # When each flow runs.
  schedules:
    # A cron schedule, or null for triggers only.
    retrain: 0 2 * * *
    # Scores each model's scoring.path with its champion.
    score: null
    # Compares each model's new data with its champion's.
    monitor: null
  # Of the schedules.
  time_zone: UTC
  # `status` fails when a flow is later than this.
  grace_minutes: 60.0
  # Of the Prefect server and its UI, on 127.0.0.1.
  port: 4200
  # For the server, such as postgresql://user@host/prefect. null: SQLite in the workspace.
  database: null
  # Your own Prefect server, such as https://prefect.example/api. Then none is started.
  api_url: null

# Who is told when a person is needed.
notify:
  # Gets each event as a JSON POST. For a secret address, set WARDFLOW_WEBHOOK instead.
  webhook: null
  # A program and its arguments. It gets the JSON on its input.
  command: []
  # Gets a POST after every flow, so that a monitor can notice silence. Or WARDFLOW_HEARTBEAT.
  heartbeat: null

# Where `wardflow backup` sends the workspace.
backup:
  # A DVC remote's address: a folder, or s3://bucket/path.
  remote: null

# Names with their Ed25519 public keys, such as {Dr Osei: MCowBQYDK2Vw...}. If there are any, `promote` and
# `remap` need --key.
approvers: {}

# A made-up hospital, written to data/synthetic.
synthetic:
  # ICU stays to make up.
  stays: 1200
  # ECGs to make up.
  ecgs: 600
  # Rhythm strips to make up, if that branch is configured.
  strips: 60

# The ICU branch.
icu:
  # The ICU export.
  source:
    # One of: sepsis-2019, mortality-2012, table, sql, mimic-iv, meds, omop, fhir.
    format: sepsis-2019
    # A file, a folder (read at any depth), or a database's SQLAlchemy URL without its password. A relative
    # path starts at the workspace.
    path: data/synthetic/icu
    # The environment variable that holds the database's password.
    password_variable: WARDFLOW_SQL_PASSWORD
    # full: each export holds everything. incremental: exports add up.
    mode: full
    # incremental: files that have left the source stay as they were read when `tables` changes. Otherwise the
    # run asks for them again.
    keep_earlier_nights: false
    # The run stops if a full export lacks a larger share of the last one's stays.
    max_lost_stays: 0.2
    # Use only what was known by the end of this day.
    as_of: null
    # When the exports that are scored begin. Stays admitted earlier get no score.
    extract_start: null
    # The same for a rolling extract: it begins so long before its newest value.
    extract_hours: null
    # Of times without an offset, such as Europe/Berlin.
    time_zone: null
    # day-first or month-first, for 03/04/2026. null: as the other dates show.
    date_order: null
    # point or comma, for 1,234. null: as the other numbers show.
    decimal_mark: null
    # For times that are numbers since admission: seconds, minutes, hours or days.
    time_unit: null
    # Whether 00:00 means an unknown time of day. null: for codes nearly always at 00:00.
    midnight_is_date: null
    # Columns that this export may lack. A file that lacks any other is not used.
    absent_columns: []
    # Variables that a site does not have, such as {north: [lactate]}, with * for every site. Scoring neither
    # refuses nor cautions for their absence.
    never_measured: {}
    # Files and sheets not to read, with * as a wildcard.
    ignore: []
    # What each table holds, and its columns by role. A named format brings its own.
    tables: {}
  # Each variable and its codes in the export. `wardflow check` lists the codes that are left. Empty: every
  # built-in variable, under its usual names and standard codes.
  variables: {}
  # What the data must meet. Bad values are masked.
  contract:
    # Plausible ranges that replace the built-in ones, such as {heart_rate: [20, 250]}.
    ranges: {}
    # How long after it is measured a lab result is usable. null: 0 for sepsis-2019, else 60.
    lab_delay_minutes: null
    # The same for any group, such as {vital: 15}. An available time in the source wins.
    delay_minutes: {}
    # The run stops if a larger share of stays is set aside.
    max_set_aside: 0.1
    # The run stops if a larger share of all values is bad.
    max_masked: 0.1
    # The run stops if a larger share of one variable's values is bad, as with a wrong unit.
    max_masked_per_variable: 0.5
    # The run stops if a larger share of the stays' values is timed outside its stay.
    max_outside: 0.5
    # The run stops with fewer distinct, labelled stays.
    min_stays: 50
    # The run stops with fewer usable values.
    min_values: 1000
    # The run stops if a smaller share of stays has a value of the variable.
    min_coverage: {heart_rate: 0.5}
  # What is predicted. sepsis-2019 and mortality-2012 bring their own outcome.
  task:
    # table, death, rule, septic-shock or labels. null: the format's own.
    outcome: null
    # For rule: onset is when all first hold, such as [{variable: map, below: 65}].
    rule: []
    # Predict every hour, or once per stay. null: hourly for a rule, else once.
    hourly: null
    # The hour of the one prediction. null: 24; 48 for mortality-2012.
    prediction_hour: null
    # From a prediction to the start of its window.
    gap_hours: 0
    # The window's length. It leaves out its start and includes its end. null: 12 if hourly, else the rest of
    # the stay.
    horizon_hours: null
    # Whether a discharge inside the window counts as no outcome, not as lost to follow-up. null: yes, except
    # for death predicted once with a horizon.
    discharge_is_negative: null
    # A finished stay that the outcome table lacks. negative suits a list of cases.
    unlisted: unknown
    # Leave out patients known to be younger.
    min_age: null
    # Leave out shorter stays.
    min_stay_hours: 0.0
    # Leave out each patient's later stays.
    first_stay_only: false
    # Orders, treatments and variables that define the label are features only if named here, one by one or as
    # the groups order and treatment.
    permit: []
    # Variables that the models must not see, nor their masks, counts and gaps.
    not_features: []
  # Gradient-boosted trees. A null takes the value that suits the task.
  trees:
    # Ensembles that are averaged.
    bags: null
    # Trees in each bag.
    rounds: null
    # Shrinks each tree.
    learning_rate: null
    # Most leaves in a tree.
    leaves: null
    # Linear CorEx factors of values, and of masks, to add to the features.
    factors: 0
  # An LSTM trained by gradient importance learning.
  gil:
    # gil, gil-d (rewards separating the classes) or gil-h (importance is the mask).
    variant: gil
    # Size of the LSTM.
    hidden_units: 64
    # Most passes over the stays. Validation picks the checkpoint.
    epochs: 16
    # AdamW's rate for the LSTM.
    learning_rate: 0.003
    # auto, cpu, cuda or cuda:N. auto uses a GPU if there is one.
    device: auto
  # The model that scores: trees, gil, blend, or the best on validation patients.
  ship: best
  # Sets the threshold: alerts per 100 patient-days after silencing or, with one prediction per stay, per 100
  # stays. A null sets it by utility, or at as many alerts as cases.
  alert_budget: null
  # For the report and the budget: hours for which an alert silences its stay.
  silence_hours: 6
  # For the report: fit small models on masks only, values only, other sites and earlier stays.
  refit_studies: true
  # What a new version must meet before it can be champion.
  gate:
    # Fewer test patients in either class is a failure.
    min_cases: 11
    # Least values on test patients. auprc and any figure that `wardflow models` shows also work.
    floors: {auroc: 0.7, calibration_slope: 0.5, observed_over_expected: 0.5}
    # Greatest values, of the same figures.
    ceilings: {calibration_slope: 2.0, observed_over_expected: 2.0}
    # Alert burden: the share of predictions without the outcome that alert.
    max_false_alert_share: 0.35
    # Floors for groups, such as [{by: sex, group: female, min_auroc: 0.75}].
    subgroups: []
    # How far AUROC may lie under a champion's.
    max_auroc_drop: 0.02
    # How far it may lie under at the paired bootstrap's one-sided 95% bound.
    margin: 0.05
    # Where there are dates, the newest share of patients is compared by itself too.
    latest_share: 0.33
  # manual: a version that passes waits for `wardflow promote`. Or automatic.
  promotion: manual
  # Your statements, for the model card. An empty one shows as a gap.
  card:
    # Who answers for the model.
    owner: ''
    # The decision that it supports, and for whom.
    intended_use: ''
    # Hospitals, units and dates that the data come from.
    setting: ''
    # How the outcome was established.
    outcome: ''
    # Treatments that patients had, and how they bear on the outcome.
    treatments: ''
    # The approval or waiver for this use of the data.
    ethics: ''
    # Where the model must not be used.
    cautions: ''
  # Whether tonight's export is complete, fresh and as large as before.
  feed:
    # A file that says the export is complete, such as _SUCCESS.
    marker: null
    # How long a run waits for the marker.
    wait_minutes: 60.0
    # Refuse an export whose newest file is older.
    max_age_hours: null
    # Refuse when records, or a common variable's coverage, fell by more than this share since the newest
    # version. 1 accepts any fall.
    max_drop: 0.5
  # What the score flow reads and writes.
  scoring:
    # New data for the score and monitor flows. null: neither runs.
    path: null
    # Of that path. null: the champion's.
    format: null
    # A .parquet or .csv file, or a database's URL. null: data/scores/<model>.parquet.
    out: null
    # For a database. The model's name is added to it.
    table: wardflow_scores
    # Whether that path is complete, fresh and advancing.
    feed:
      # A file that says the export is complete, such as _SUCCESS.
      marker: null
      # How long a run waits for the marker.
      wait_minutes: 60.0
      # Refuse an export whose newest file is older.
      max_age_hours: null
      # The score flow fails when no newer data have come for so long. null: never.
      max_stall_hours: 6.0
      # Refuse when records fell by more than this share since the last export. 1 accepts any fall.
      max_drop: 1.0
  # What the monitor flow does about drift.
  monitoring:
    # Whether drift that the monitor flow finds starts a retrain.
    retrain_on_drift: false
  # Further models from the same source, by name, each with the keys in which it differs.
  models: {}
  # Linear CorEx on values and on ordering habits.
  corex:
    # Number of factors, or auto to choose it by likelihood on validation patients.
    n_factors: auto
    # The most factors that auto tries.
    max_factors: 12
    # How each variable is scaled: standard (z-scores), outliers (z-scores, tamed beyond 4) or empirical
    # (normal scores of its ranks).
    gaussianize: empirical
    # Refits on resampled patients, to measure stability.
    resamples: 20
    # The most training patients used for the ECG fit, stability and associations.
    max_patients: 5000

# The ECG branch.
ecg:
  # The ECG archive.
  source:
    # ptb-xl, challenge-2021, or files: WFDB, DICOM, XML and EDF records with a table of labels.
    format: files
    # The archive's folder. A relative path starts at the workspace.
    path: data/synthetic/ecg
  # What to predict, and whose ECG each record is.
  labels:
    # ptb-xl: superclasses (5), statements (all 71) or rhythm (12).
    set: superclasses
    # ptb-xl: folds 1-8 train, 9 validates and 10 tests. If false, `split` decides.
    published_folds: true
    # files: the table of labels, inside the archive. Found by itself if it is obvious.
    table: null
    # files: match labels by patient and time even if a column seems to name records.
    by_time: false
    # files: the patient and time of each record, if the labels are keyed by those.
    records_table: null
    # files: the column that names the record.
    record_column: null
    # files: the column that names the patient.
    patient_column: null
    # files: the column that gives the time.
    time_column: null
    # files: no patient has two ECGs, so the table needs no patient column.
    one_ecg_per_patient: false
    # files: the columns to predict. If empty, every column of 0 and 1 or of label names.
    columns: []
    # Learn these labels alone. If empty, all.
    only: []
    # files: a row keyed by patient and time labels ECGs up to this far from it.
    tolerance_hours: 1.0
    # Predict these labels before they appear, in a patient's later ECGs or later rows.
    future: []
    # future: the window opens strictly after this long.
    gap_days: 0.0
    # future: the window closes after this long. If null, when follow-up ends.
    horizon_days: null
    # The zone of the ECG machines' clocks, such as Europe/Oslo, if a table has UTC offsets.
    time_zone: null
    # Whether 03/04/2026 is in April. Needed only if the table's dates do not show it.
    day_first: null
    # A label is learnt if this many training ECGs have it, and as many do not.
    min_cases: 5
  # What is masked, set aside or refused.
  contract:
    # A sample further from zero is masked.
    max_sample_mv: 25.0
    # An ECG is refused if its median lead's standard deviation is under this.
    min_amplitude_mv: 0.01
    # Likewise if it is over this.
    max_amplitude_mv: 4.0
    # A lead is masked where it is constant for this long.
    flat_s: 1.5
    # A shorter gap is interpolated, and counted.
    bridge_s: 0.05
    # Compute a limb lead, wherever it is absent or masked, from two that are not.
    derive_limb_leads: true
    # A lead is usable with this much unmasked signal.
    min_duration_s: 2.0
    # An ECG is refused with fewer usable leads.
    min_leads: 1
    # The run stops if a larger share of the ECGs is set aside.
    max_set_aside: 0.1
    # The run stops with fewer usable, labelled ECGs.
    min_records: 50
    # The run stops if a smaller share of the 12 leads' samples is observed.
    min_coverage: 0.5
  # A convolutional network with one risk per label.
  predictor:
    # Passes over the training ECGs, one random window of each.
    epochs: 30
    # Channels of the first layer. Later layers grow with it.
    width: 32
    # The highest rate of the schedule.
    learning_rate: 0.01
  # The generative model whose morphs show what the predictor sees.
  drvae:
    # Numbers that describe a beat and its rhythm.
    latents: 32
    # What a reconstruction must keep: logit, or kl, which ignores confident cases.
    penalty: logit
    # Weights of the penalty to try, beside the plain VAE.
    betas: [10.0, 40.0, 80.0, 200.0]
    # Share by which the chosen model's waveform error may pass the plain VAE's.
    generative_allowance: 0.1
    # Passes over the training beats, for each beta.
    epochs: 10
    # A larger archive is sampled down to this many ECGs.
    max_beats: 6000
    # Labels to morph in the report, the most common first.
    morphs: 6
  # Where the predictor and the DR-VAE train.
  compute:
    # auto, cpu, cuda or cuda:N. auto uses a GPU if there is one.
    device: auto
    # CPU threads. Weights repeat exactly at an equal count.
    threads: 1
  # What a new version must meet before it can be champion.
  gate:
    # Fewer test patients in either class is a failure.
    min_cases: 11
    # Least values on test patients. auprc and any figure that `wardflow models` shows also work.
    floors: {auroc: 0.7, calibration_slope: 0.5, observed_over_expected: 0.5}
    # Greatest values, of the same figures.
    ceilings: {calibration_slope: 2.0, observed_over_expected: 2.0}
    # Alert burden: the share of predictions without the outcome that alert.
    max_false_alert_share: 0.35
    # Floors for groups, such as [{by: sex, group: female, min_auroc: 0.75}].
    subgroups: []
    # How far AUROC may lie under a champion's.
    max_auroc_drop: 0.02
    # How far it may lie under at the paired bootstrap's one-sided 95% bound.
    margin: 0.05
    # Where there are dates, the newest share of patients is compared by itself too.
    latest_share: 0.33
  # manual: a version that passes waits for `wardflow promote`. Or automatic.
  promotion: manual
  # Your statements, for the model card. An empty one shows as a gap.
  card:
    # Who answers for the model.
    owner: ''
    # The decision that it supports, and for whom.
    intended_use: ''
    # Hospitals, units and dates that the data come from.
    setting: ''
    # How the outcome was established.
    outcome: ''
    # Treatments that patients had, and how they bear on the outcome.
    treatments: ''
    # The approval or waiver for this use of the data.
    ethics: ''
    # Where the model must not be used.
    cautions: ''
  # Whether tonight's export is complete, fresh and as large as before.
  feed:
    # A file that says the export is complete, such as _SUCCESS.
    marker: null
    # How long a run waits for the marker.
    wait_minutes: 60.0
    # Refuse an export whose newest file is older.
    max_age_hours: null
    # Refuse when records, or a common variable's coverage, fell by more than this share since the newest
    # version. 1 accepts any fall.
    max_drop: 0.5
  # What the score flow reads and writes.
  scoring:
    # New data for the score and monitor flows. null: neither runs.
    path: null
    # Of that path. null: the champion's.
    format: null
    # A .parquet or .csv file, or a database's URL. null: data/scores/<model>.parquet.
    out: null
    # For a database. The model's name is added to it.
    table: wardflow_scores
    # Whether that path is complete, fresh and advancing.
    feed:
      # A file that says the export is complete, such as _SUCCESS.
      marker: null
      # How long a run waits for the marker.
      wait_minutes: 60.0
      # Refuse an export whose newest file is older.
      max_age_hours: null
      # The score flow fails when no newer data have come for so long. null: never.
      max_stall_hours: 6.0
      # Refuse when records fell by more than this share since the last export. 1 accepts any fall.
      max_drop: 1.0
  # What the monitor flow does about drift.
  monitoring:
    # Whether drift that the monitor flow finds starts a retrain.
    retrain_on_drift: false
  # Further models from the same source, by name, each with the keys in which it differs.
  models: {}
  # Linear CorEx on the shape of beats.
  corex:
    # Number of factors, or auto to choose it by likelihood on validation patients.
    n_factors: auto
    # The most factors that auto tries.
    max_factors: 12
    # How each variable is scaled: standard (z-scores), outliers (z-scores, tamed beyond 4) or empirical
    # (normal scores of its ranks).
    gaussianize: empirical
    # Refits on resampled patients, to measure stability.
    resamples: 20
    # The most training patients used for the ECG fit, stability and associations.
    max_patients: 5000

# The Rhythm branch.
rhythm:
  # The archive of annotated strips.
  source:
    # wfdb: annotated records in any folders.
    format: wfdb
    # The archive's folder. A relative path starts at the workspace.
    path: data/synthetic/rhythm
    # The one channel to read: its position, counted from 0, or its name.
    channel: 0
    # The extension of the annotation files.
    annotator: atr
  # Which annotated rhythms are shockable.
  labels:
    # Faster ventricular tachycardia is shockable.
    rapid_bpm: 150.0
  # Which 8 s windows are never measured or scored.
  windows:
    # A sample further from zero is invalid.
    max_sample_mv: 25.0
    # With a larger share of invalid samples a window is not scored.
    max_invalid: 0.05
    # Likewise with a larger share at or past its highest or lowest value.
    max_clipped: 0.2
    # Likewise if it is flat: the median 2 s are smaller, peak to peak, at 1 to 30 Hz.
    min_amplitude_mv: 0.2
  # When the archive is refused.
  contract:
    # The run stops if a larger share of the records is set aside.
    max_set_aside: 0.1
    # The run stops if a larger share of windows is gated.
    max_gated: 0.5
    # The run stops with fewer training windows in either class.
    min_windows: 10
  # The densities, the prior and the losses.
  decision:
    # Their joint density decides. Also: leakage, tcsc, sample_entropy, fsmn, a2, phase_space_fill.
    measures: [learned]
    # gaussian, histogram, kernel, mixture, or auto: the likeliest on held-out patients.
    density: mixture
    # The share of windows expected to be shockable.
    prior: 0.15
    # Of a missed shockable window, where a false alert costs 1.
    miss_cost: 1.6
    # Of leaving a doubtful window unscored. null: doubt never stops a decision.
    abstain_cost: null
  # What a new version must meet before it can be champion.
  gate:
    # Fewer test patients in either class is a failure.
    min_cases: 1
    # Least values on test patients, or with cv_ in cross-validation over all patients.
    floors: {auroc: 0.8, specificity: 0.9, cv_sensitivity: 0.6, cv_specificity: 0.9}
    # Greatest values, such as {calibration_slope: 2}.
    ceilings: {}
    # Alert burden: the share of non-shockable windows that alert.
    max_false_alert_share: 0.1
    # Floors for groups, such as [{by: sex, group: female, min_auroc: 0.75}].
    subgroups: []
    # How far AUROC may lie under a champion's.
    max_auroc_drop: 0.02
    # How far it may lie under at the paired bootstrap's one-sided 95% bound.
    margin: 0.05
    # Where there are dates, the newest share of patients is compared by itself too.
    latest_share: 0.33
  # manual: a version that passes waits for `wardflow promote`. Or automatic.
  promotion: manual
  # Your statements, for the model card. An empty one shows as a gap.
  card:
    # Who answers for the model.
    owner: ''
    # The decision that it supports, and for whom.
    intended_use: ''
    # Hospitals, units and dates that the data come from.
    setting: ''
    # How the outcome was established.
    outcome: ''
    # Treatments that patients had, and how they bear on the outcome.
    treatments: ''
    # The approval or waiver for this use of the data.
    ethics: ''
    # Where the model must not be used.
    cautions: ''
  # Whether tonight's export is complete, fresh and as large as before.
  feed:
    # A file that says the export is complete, such as _SUCCESS.
    marker: null
    # How long a run waits for the marker.
    wait_minutes: 60.0
    # Refuse an export whose newest file is older.
    max_age_hours: null
    # Refuse when records, or a common variable's coverage, fell by more than this share since the newest
    # version. 1 accepts any fall.
    max_drop: 0.5
  # What the score flow reads and writes.
  scoring:
    # New data for the score and monitor flows. null: neither runs.
    path: null
    # Of that path. null: the champion's.
    format: null
    # A .parquet or .csv file, or a database's URL. null: data/scores/<model>.parquet.
    out: null
    # For a database. The model's name is added to it.
    table: wardflow_scores
    # Whether that path is complete, fresh and advancing.
    feed:
      # A file that says the export is complete, such as _SUCCESS.
      marker: null
      # How long a run waits for the marker.
      wait_minutes: 60.0
      # Refuse an export whose newest file is older.
      max_age_hours: null
      # The score flow fails when no newer data have come for so long. null: never.
      max_stall_hours: 6.0
      # Refuse when records fell by more than this share since the last export. 1 accepts any fall.
      max_drop: 1.0
  # What the monitor flow does about drift.
  monitoring:
    # Whether drift that the monitor flow finds starts a retrain.
    retrain_on_drift: false
  # Further models from the same source, by name, each with the keys in which it differs.
  models: {}
