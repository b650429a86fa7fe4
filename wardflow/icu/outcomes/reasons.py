"""Why a stay has no label, and what settles it."""

OPEN = "the stay is still open"
LOST = "lost to follow-up before the window ends"
TOO_EARLY = "the outcome came before the first window opens"
TOO_SHORT = "it ends before the prediction time"
NO_ONSET = "the outcome has no time"
NOT_CODED = "the outcome is not coded as 0 or 1"
UNCLEAR_LABEL = "its label is neither yes nor no"
NAMELESS_CASE = "the outcome table lacks it, but has a row that names nobody"
UNORDERED = "the order of the patient's stays is not known"
OVERLAPPED = "it overlaps another stay of the patient, which has the values"
AFTER_DEATH = "the patient's death is recorded before it"
MAYBE_OPEN = "the export does not settle whether the patient is still there"
NOT_MEASURED = "nothing that could show the outcome was measured"
NOT_SETTLED = "there were signs of the outcome, and what would settle it was not measured"
DIED_IN_THE_UNIT = "the patient died before discharge"
TRANSFERRED = "the patient went straight on to another stay"
UNDATED = "the stay has no date, so the patient's next one cannot be timed"
PAST_THE_EXPORT = "the window ends after the export does"

NO_DEATHS = "the export does not say whether the patient died"
DEATH_DISPUTED = "the columns and dates of death and discharge conflict, or are not coded as yes or no"
DEATH_UNDATED = "the patient's death has no date that can be used"
DEATH_NEAR_DISCHARGE = "the death may lie before or after the discharge"
DEATH_NEAR_WINDOW_END = "the window ends on the day of death, whose time is not known"
NOT_KNOWN_ALIVE = "no death is recorded, but the patient is not known to have outlived the window"
DEATHS_NOT_YET_KNOWN = "the window ends after the time until which deaths are known"
NO_DATES = "the stay has no date to compare with icu.task.deaths_known_until"

_WORDS = "icu.source.tables.NAME.words"
GIVE_ONSET = (
    "An outcome that had already begun cannot be predicted. Give its time as `onset` in the outcome "
    "table's columns."
)
REMEDIES = {
    LOST: "If a patient who leaves without the outcome counts as not having it, set "
    "icu.task.discharge_is_negative: true. Otherwise give the outcome table an `end` that does not depend on the "
    "outcome, such as the day of the export.",
    NO_ONSET: f"{GIVE_ONSET} If it always begins after the prediction, as a death in hospital does, set "
    "icu.task.onset_after_prediction: true, with one prediction and neither a horizon nor a gap.",
    UNCLEAR_LABEL: f"Say what the label's words mean under {_WORDS}, such as "
    "{label: {Expired: 1, Alive: 0}}.",
    NAMELESS_CASE: "Fill in that row's stay or patient, or take the row out.",
    UNORDERED: "icu.task.first_stay_only needs the stays' dates, or a column that numbers each patient's stays as "
    "`order` in the table of stays.",
    MAYBE_OPEN: f"If the column `open` holds words, say what they mean under {_WORDS}, such as "
    "{open: {Inpatient: 1, Discharged: 0}}.",
    NOT_MEASURED: "If the export has the rule's variables, give their codes under icu.variables.",
    UNDATED: "Name columns with dates as `start` and `end` in the table of stays.",
    NO_DEATHS: "Name a column as `death` or `died` under icu.source.tables, and export every stay's admission.",
    DEATH_DISPUTED: f"Correct the export. If a column holds words, say what they mean under {_WORDS}, such as "
    "{died: {Verstorben: 1, Entlassen: 0}}.",
    DEATH_UNDATED: "Export the dates of death, or name the column that says how each admission ended as `died`.",
    DEATH_NEAR_DISCHARGE: "If times are in UTC, set icu.source.time_zone to the hospital's.",
    NOT_KNOWN_ALIVE: "If the export has every death up to some day, in or out of hospital, set "
    "icu.task.deaths_known_until to that day. To predict death in hospital only, set "
    "icu.task.discharge_is_negative: true.",
    NO_DATES: "If no death is missing, set icu.task.deaths_known_until: always.",
}
