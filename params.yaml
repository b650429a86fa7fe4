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

# A made-up hospital, written to data/synthetic.
synthetic:
  # ICU stays to make up.
  stays: 1200
  # ECGs to make up.
  ecgs: 600

# The ICU branch.
icu:
  # The ICU export.
  source:
    # One of: sepsis-2019, mortality-2012.
    format: sepsis-2019
    # A folder, read at any depth. A relative path starts at the workspace.
    path: data/synthetic/icu
    # Columns that this export may lack. A file that lacks any other is set aside.
    absent_columns: []
  # What the data must meet. Bad values are masked.
  contract:
    # Plausible ranges that replace the built-in ones, such as {heart_rate: [20, 250]}.
    ranges: {}
    # How long after it is measured a lab result is usable. null: 0 for sepsis-2019, else 60.
    lab_delay_minutes: null
    # The run stops if a larger share of stays is set aside.
    max_set_aside: 0.1
    # The run stops if a larger share of all values is bad.
    max_masked: 0.1
    # The run stops if a larger share of one variable's values is bad, as with a wrong unit.
    max_masked_per_variable: 0.5
    # The run stops with fewer distinct, labelled stays.
    min_stays: 50
    # The run stops with fewer usable values.
    min_values: 1000
    # The run stops if a smaller share of stays has a value of the variable.
    min_coverage: {heart_rate: 0.5}
  # The format brings its task: sepsis every hour, or death in hospital once per stay.
  task:
    # For mortality-2012, the hour of the one prediction. null: 48.
    prediction_hour: null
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
  # For the report: hours for which an alert silences its stay.
  silence_hours: 6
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
    # ptb-xl, or files: WFDB records in any folders, with a table of labels among them.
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
    # files: the column that names the record.
    record_column: null
    # files: the column that names the patient.
    patient_column: null
    # files: no patient has two ECGs, so the table needs no patient column.
    one_ecg_per_patient: false
    # files: the columns to predict. If empty, every column of 0 and 1 or of label names.
    columns: []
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
    latents: 16
    # What a reconstruction must keep: logit, or kl, which ignores confident cases.
    penalty: logit
    # Weights of the penalty to try, beside the plain VAE.
    betas: [1.0, 10.0, 30.0, 100.0, 1000.0, 10000.0]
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
