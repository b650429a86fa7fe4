"""What sources call the built-in variables."""

_BLOOD_PRESSURE = "bp, blood pressure, 85354-9, 55284-4"
_CUFF = "nibp, nbp, non invasive blood pressure"
_USUAL = {
    "heart_rate": "hr, pulse, pulse rate",
    "spo2": "o2sat, o2 saturation, oxygen saturation, pulse oximetry, pulse ox, 2708-6",
    "temperature": "temp, body temperature",
    "sbp": f"systolic, systolic bp, bp systolic, sys bp, systolic blood pressure, sysabp, {_BLOOD_PRESSURE}",
    "map": "mbp, mean bp, mean arterial pressure, mean blood pressure",
    "dbp": f"diastolic, diastolic bp, bp diastolic, dia bp, diastolic blood pressure, diasabp, {_BLOOD_PRESSURE}",
    "sbp_cuff": f"nisysabp, nibp systolic, {_CUFF}",
    "map_cuff": "nimap, nibp mean",
    "dbp_cuff": f"nidiasabp, nibp diastolic, {_CUFF}",
    "resp_rate": "rr, resp, respirations, respiratory rate, respiration rate",
    "etco2": "end tidal co2",
    "fio2": "inspired o2 fraction, inspired oxygen",
    "gcs": "gcs total, glasgow coma scale, glasgow coma score",
    "urine": "urine output, uo",
    "weight": "body weight, daily weight",
    "albumin": "alb",
    "alp": "alkaline phosphatase, alkalinephos, alk phos",
    "alt": "alanine aminotransferase, sgpt",
    "ast": "aspartate aminotransferase, sgot",
    "bicarbonate": "hco3, bicarb",
    "bilirubin_direct": "direct bilirubin",
    "bilirubin_total": "bilirubin, total bilirubin, bili, tbili",
    "bun": "urea nitrogen, blood urea nitrogen",
    "calcium": "ca, calcium total, total calcium",
    "chloride": "cl",
    "creatinine": "creat, crea, cr, serum creatinine",
    "glucose": "glu, gluc, blood glucose",
    "hematocrit": "hct, haematocrit",
    "hemoglobin": "hgb, hb, haemoglobin",
    "lactate": "lac, lact, lactic acid",
    "magnesium": "mg",
    "paco2": "pco2",
    "pao2": "po2",
    "phosphate": "phos, phosphorus",
    "platelets": "plt, platelet count",
    "potassium": "k",
    "ptt": "aptt",
    "sodium": "na",
    "troponin_i": "tni",
    "troponin_t": "tnt",
    "wbc": "white blood cells, white cell count, white blood cell count, leukocytes",
    "crp": "c reactive protein",
    "culture": "blood culture",
    "antibiotic": "antibiotics",
    "vasopressor": "vasopressors, norepinephrine, noradrenaline, vasopressin",
    "age": "age at admission, admission age",
    "male": "sex, gender",
    "height": "body height, 8302-2",
    "admission_weight": "admit weight",
}
USUAL_NAMES = {variable: tuple(names.split(", ")) for variable, names in _USUAL.items()}

_MIMIC = {
    "heart_rate": "220045", "spo2": "220277", "temperature": "223761 223762", "resp_rate": "220210 224690",
    "sbp": "220050 225309", "map": "220052 225312", "dbp": "220051 225310",
    "sbp_cuff": "220179", "map_cuff": "220181", "dbp_cuff": "220180", "etco2": "228640", "fio2": "223835",
    "gcs_eye": "220739", "gcs_verbal": "223900", "gcs_motor": "223901", "weight": "224639",
    "urine": "226557 226558 226559 226560 226561 226563 226564 226565 226567 226584",
    "albumin": "50862", "alp": "50863", "alt": "50861", "ast": "50878", "base_excess": "50802",
    "bicarbonate": "50882 50803", "bilirubin_direct": "50883", "bilirubin_total": "50885", "bun": "51006",
    "calcium": "50893", "chloride": "50902 50806", "creatinine": "50912", "crp": "50889",
    "fibrinogen": "51214", "glucose": "50931 50809", "hematocrit": "51221 50810",
    "hemoglobin": "51222 50811", "inr": "51237", "lactate": "50813", "magnesium": "50960", "paco2": "50818",
    "pao2": "50821", "ph": "50820", "phosphate": "50970", "platelets": "51265", "potassium": "50971 50822",
    "ptt": "51275", "sao2": "50817", "sodium": "50983 50824", "troponin_t": "51003", "wbc": "51301",
    "culture": "90201 90039 90036 90037 90038 90264",
    "vasopressor": "221289 221662 221749 221906 222315",
    "antibiotic": "225798 225840 225842 225843 225845 225847 225850 225851 225853 225855 225859 225860 225863 "
    "225865 225875 225876 225879 225881 225883 225884 225886 225888 225889 225890 225892 225893 225899 225902",
}  # fmt: skip
MIMIC_ITEMS = {variable: tuple(items.split()) for variable, items in _MIMIC.items()}

_OMOP = {
    "heart_rate": "3027018", "resp_rate": "3024171", "temperature": "3020891", "spo2": "40762499",
    "sao2": "3016502", "sbp": "3004249", "dbp": "3012888", "map": "3027598", "creatinine": "3016723",
    "lactate": "3014111 3047181", "wbc": "3000905", "platelets": "3024929", "bilirubin_total": "3024128",
    "sodium": "3019550", "potassium": "3023103", "chloride": "3014576", "glucose": "3004501",
    "bun": "3013682", "calcium": "3006906", "hemoglobin": "3000963", "hematocrit": "3023314",
    "albumin": "3024561", "alt": "3006923", "ast": "3013721", "alp": "3035995", "weight": "3025315",
    "height": "3036277",
}  # fmt: skip
OMOP_CONCEPTS = {variable: tuple(concepts.split()) for variable, concepts in _OMOP.items()}
OMOP_UNITS = {
    "8541": "/min", "8483": "/min", "586323": "Cel", "8653": "Cel", "9289": "[degF]", "8554": "%",
    "8876": "mm[Hg]", "8840": "mg/dL", "8753": "mmol/L", "8749": "umol/L", "8713": "g/dL", "8636": "g/L",
    "8751": "mg/L", "9557": "meq/L", "8848": "10*3/uL", "9444": "10*9/L", "8645": "U/L", "8923": "U/L",
    "8842": "ng/mL", "8555": "s", "9529": "kg", "8739": "[lb_av]", "8582": "cm", "9330": "[in_i]",
    "8587": "mL", "8482": "[pH]",
}  # fmt: skip
OMOP_OPERATORS = {"4171756": "<", "4171754": "<=", "4172704": ">", "4171755": ">="}
