"""ECG labels as a clinician would name them."""

from collections.abc import Collection

from wardflow.reports.overview import sentence_case

# PTB-XL's superclasses and SCP-ECG statements.
_PTB_XL = {
    "NORM": "normal ECG",
    "MI": "myocardial infarction",
    "STTC": "ST or T-wave change",
    "CD": "conduction disturbance",
    "HYP": "hypertrophy",
    "AMI": "anterior infarction",
    "ASMI": "anteroseptal infarction",
    "ALMI": "anterolateral infarction",
    "IMI": "inferior infarction",
    "ILMI": "inferolateral infarction",
    "IPMI": "inferoposterior infarction",
    "IPLMI": "inferoposterolateral infarction",
    "LMI": "lateral infarction",
    "PMI": "posterior infarction",
    "ISC_": "non-specific ischemia",
    "ISCAL": "anterolateral ischemia",
    "ISCAN": "anterior ischemia",
    "ISCAS": "anteroseptal ischemia",
    "ISCIL": "inferolateral ischemia",
    "ISCIN": "inferior ischemia",
    "ISCLA": "lateral ischemia",
    "INJAL": "anterolateral subendocardial injury",
    "INJAS": "anteroseptal subendocardial injury",
    "INJIL": "inferolateral subendocardial injury",
    "INJIN": "inferior subendocardial injury",
    "INJLA": "lateral subendocardial injury",
    "NDT": "non-diagnostic T-wave abnormality",
    "NST_": "non-specific ST change",
    "DIG": "digitalis effect",
    "LNGQT": "long QT interval",
    "ANEUR": "ST-T change as of a ventricular aneurysm",
    "EL": "electrolyte or drug effect",
    "LVH": "left ventricular hypertrophy",
    "RVH": "right ventricular hypertrophy",
    "SEHYP": "septal hypertrophy",
    "LAO/LAE": "left atrial enlargement",
    "RAO/RAE": "right atrial enlargement",
    "LAFB": "left anterior fascicular block",
    "LPFB": "left posterior fascicular block",
    "IRBBB": "incomplete right bundle branch block",
    "CRBBB": "complete right bundle branch block",
    "ILBBB": "incomplete left bundle branch block",
    "CLBBB": "complete left bundle branch block",
    "IVCD": "non-specific intraventricular block",
    "WPW": "Wolff-Parkinson-White syndrome",
    "1AVB": "first-degree AV block",
    "2AVB": "second-degree AV block",
    "3AVB": "third-degree AV block",
    "ABQRS": "abnormal QRS",
    "PVC": "premature ventricular complex",
    "PAC": "premature atrial complex",
    "PRC(S)": "premature complex",
    "STD_": "non-specific ST depression",
    "STE_": "non-specific ST elevation",
    "VCLVH": "voltage criteria for left ventricular hypertrophy",
    "QWAVE": "Q waves",
    "LOWT": "low T waves",
    "NT_": "non-specific T-wave change",
    "INVT": "inverted T waves",
    "TAB_": "T-wave abnormality",
    "LPR": "prolonged PR interval",
    "LVOLT": "low QRS voltage",
    "HVOLT": "high QRS voltage",
    "SR": "sinus rhythm",
    "AFIB": "atrial fibrillation",
    "AFLT": "atrial flutter",
    "STACH": "sinus tachycardia",
    "SBRAD": "sinus bradycardia",
    "SARRH": "sinus arrhythmia",
    "PACE": "paced rhythm",
    "SVARR": "supraventricular arrhythmia",
    "SVTAC": "supraventricular tachycardia",
    "PSVT": "paroxysmal supraventricular tachycardia",
    "BIGU": "bigeminy",
    "TRIGU": "trigeminy",
}
# The SNOMED CT codes that the PhysioNet Challenge 2021 scored.
_SNOMED = {
    "164889003": "atrial fibrillation",
    "164890007": "atrial flutter",
    "6374002": "bundle branch block",
    "426627000": "bradycardia",
    "733534002": "complete left bundle branch block",
    "713427006": "complete right bundle branch block",
    "270492004": "first-degree AV block",
    "713426002": "incomplete right bundle branch block",
    "39732003": "left axis deviation",
    "445118002": "left anterior fascicular block",
    "164909002": "left bundle branch block",
    "251146004": "low QRS voltage",
    "698252002": "non-specific intraventricular block",
    "426783006": "sinus rhythm",
    "284470004": "premature atrial contraction",
    "10370003": "paced rhythm",
    "365413008": "poor R-wave progression",
    "427172004": "premature ventricular contractions",
    "164947007": "prolonged PR interval",
    "111975006": "prolonged QT interval",
    "164917005": "abnormal Q wave",
    "47665007": "right axis deviation",
    "59118001": "right bundle branch block",
    "427393009": "sinus arrhythmia",
    "426177001": "sinus bradycardia",
    "427084000": "sinus tachycardia",
    "63593006": "supraventricular premature beats",
    "164934002": "abnormal T wave",
    "59931005": "T-wave inversion",
    "17338001": "ventricular premature beats",
}
_FEWEST_TO_RECOGNISE = 3


def label_names(labels: Collection[str], format: str | None = None) -> dict[str, str]:
    """Each label in words, with its code, under which scores give it.

    A hospital's own "CD" can mean anything, so PTB-XL's codes are spelt out only for that format, or where all of
    several labels are among them.

    >>> label_names(["HYP"], "ptb-xl"), label_names(["CD", "UC"], "files")
    ({'HYP': 'Hypertrophy (HYP)'}, {'CD': 'CD', 'UC': 'UC'})
    """
    is_ptb_xl = format == "ptb-xl" or (len(labels) >= _FEWEST_TO_RECOGNISE and set(labels) <= _PTB_XL.keys())
    known = _PTB_XL if is_ptb_xl else _SNOMED
    return {
        label: f"{sentence_case(known[label])} ({label})" if label in known else label for label in labels
    }
