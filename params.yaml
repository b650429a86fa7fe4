# wardflow's only configuration. A key that is left out takes its default.
# `wardflow settings` lists every key, and `wardflow settings KEY` explains one, such as split or serve.
# `wardflow check` tries this file on your data, and trains nothing.

# The ICU branch.
icu:
  # The ICU export.
  source:
    # One of: clif, fhir, meds, mimic-iv, mortality-2012, omop, sepsis-2019, sql, table.
    format: sepsis-2019
    # A file, a folder (read at any depth), or a database's SQLAlchemy URL without its password. A relative
    # path starts at the workspace.
    path: data/synthetic/icu
  # What is predicted. A format with a file per stay brings its own outcome.
  task:
    # table, death, labels, rule, sepsis-3, aki, septic-shock, long-stay or readmission. null: the format's
    # own.
    outcome: null
    # Predict every hour, or once per stay. null: hourly for a rule, else once.
    hourly: null
    # The hour of the one prediction. null: 24, or the format's own.
    prediction_hour: null
    # The window's length. It leaves out its start and includes its end. null: 12 if hourly. Otherwise the
    # rest of the stay for a rule, of the admission for death, and no limit for a table.
    horizon_hours: null
  # manual: a version that passes waits for `wardflow promote`. Or automatic.
  promotion: manual
  # What the score flow reads and writes.
  scoring:
    # New data for the score and monitor flows. null: neither runs.
    path: null
  # Further models from the same source, each with the keys in which it differs:
  # models:
  #   quiet: {alert_budget: 10}
  #   mortality: {task: {outcome: death, prediction_hour: 24}}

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
    # Learn these labels alone. If empty, all.
    only: []
    # Predict these labels before they appear, in a patient's later ECGs or later rows.
    future: []
    # future: the window closes after this long. If null, when follow-up ends.
    horizon_days: null
  # manual: a version that passes waits for `wardflow promote`. Or automatic.
  promotion: manual
  # What the score flow reads and writes.
  scoring:
    # New data for the score and monitor flows. null: neither runs.
    path: null
  # Further models from the same source, each with the keys in which it differs:
  # models:
  #   afib: {labels: {only: [AFIB]}}

# The Rhythm branch.
rhythm:
  # The archive of annotated strips.
  source:
    # wfdb: annotated records in any folders.
    format: wfdb
    # The archive's folder. A relative path starts at the workspace.
    path: data/synthetic/rhythm
  # Which annotated rhythms are shockable.
  labels:
    # Faster ventricular tachycardia is shockable.
    rapid_bpm: 150.0
  # manual: a version that passes waits for `wardflow promote`. Or automatic.
  promotion: manual
  # What the score flow reads and writes.
  scoring:
    # New data for the score and monitor flows. null: neither runs.
    path: null
  # Further models from the same source, each with the keys in which it differs:
  # models:
  #   sensitive: {decision: {miss_cost: 10}}

# A made-up hospital, written to data/synthetic.
synthetic: {}
