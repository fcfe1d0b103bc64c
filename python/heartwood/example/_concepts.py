"""The standard OMOP concepts that the tables use."""

from typing import NamedTuple


class Concept(NamedTuple):
    """An entry of the OHDSI standardized vocabularies."""

    id: int
    code: str
    name: str
    domain: str
    vocabulary: str
    concept_class: str


# Each kind is a domain, a vocabulary and a concept class.
_GENDER = ("Gender", "Gender", "Gender")
_RACE = ("Race", "Race", "Race")
_ETHNICITY = ("Ethnicity", "Ethnicity", "Ethnicity")
_TYPE = ("Type Concept", "Type Concept", "Type Concept")
_VISIT = ("Visit", "Visit", "Visit")
_CONDITION = ("Condition", "SNOMED", "Clinical Finding")
_DRUG = ("Drug", "RxNorm", "Ingredient")
_VITAL = ("Measurement", "LOINC", "Clinical Observation")
_LAB = ("Measurement", "LOINC", "Lab Test")
_UNIT = ("Unit", "UCUM", "Unit")

MALE = Concept(8507, "M", "MALE", *_GENDER)
FEMALE = Concept(8532, "F", "FEMALE", *_GENDER)

ASIAN = Concept(8515, "2", "Asian", *_RACE)
BLACK = Concept(8516, "3", "Black or African American", *_RACE)
WHITE = Concept(8527, "5", "White", *_RACE)
NATIVE_AMERICAN = Concept(8657, "1", "American Indian or Alaska Native", *_RACE)

HISPANIC = Concept(38003563, "Hispanic", "Hispanic or Latino", *_ETHNICITY)
NOT_HISPANIC = Concept(38003564, "Not Hispanic", "Not Hispanic or Latino", *_ETHNICITY)

EHR = Concept(32817, "OMOP4976890", "EHR", *_TYPE)

INPATIENT = Concept(9201, "IP", "Inpatient Visit", *_VISIT)
OUTPATIENT = Concept(9202, "OP", "Outpatient Visit", *_VISIT)
EMERGENCY = Concept(9203, "ER", "Emergency Room Visit", *_VISIT)

DIABETES = Concept(201826, "44054006", "Type 2 diabetes mellitus", *_CONDITION)
PNEUMONIA = Concept(255848, "233604007", "Pneumonia", *_CONDITION)
FIBRILLATION = Concept(313217, "49436004", "Atrial fibrillation", *_CONDITION)
ASTHMA = Concept(317009, "195967001", "Asthma", *_CONDITION)
HYPERTENSION = Concept(320128, "59621000", "Essential hypertension", *_CONDITION)
HYPERLIPIDEMIA = Concept(432867, "55822004", "Hyperlipidemia", *_CONDITION)
CYSTIC_FIBROSIS = Concept(441267, "190905008", "Cystic fibrosis", *_CONDITION)
KIDNEY_DISEASE = Concept(443597, "433144002", "Chronic kidney disease stage 3", *_CONDITION)
INFARCTION = Concept(4329847, "22298006", "Myocardial infarction", *_CONDITION)

ALBUTEROL = Concept(1154343, "435", "albuterol", *_DRUG)
LISINOPRIL = Concept(1308216, "29046", "lisinopril", *_DRUG)
WARFARIN = Concept(1310149, "11289", "warfarin", *_DRUG)
METFORMIN = Concept(1503297, "6809", "metformin", *_DRUG)
ATORVASTATIN = Concept(1545958, "83367", "atorvastatin", *_DRUG)

SYSTOLIC = Concept(3004249, "8480-6", "Systolic blood pressure", *_VITAL)
DIASTOLIC = Concept(3012888, "8462-4", "Diastolic blood pressure", *_VITAL)
BMI = Concept(3038553, "39156-5", "Body mass index (BMI) [Ratio]", *_VITAL)
HBA1C = Concept(3004410, "4548-4", "Hemoglobin A1c/Hemoglobin.total in Blood", *_LAB)
CHOLESTEROL = Concept(3027114, "2093-3", "Cholesterol [Mass/volume] in Serum or Plasma", *_LAB)

PERCENT = Concept(8554, "%", "percent", *_UNIT)
MG_PER_DL = Concept(8840, "mg/dL", "milligram per deciliter", *_UNIT)
MM_HG = Concept(8876, "mm[Hg]", "millimeter mercury column", *_UNIT)
KG_PER_M2 = Concept(9531, "kg/m2", "kilogram per square meter", *_UNIT)

ALL = sorted(value for value in list(globals().values()) if isinstance(value, Concept))
