//! What the name of a column says about it.

use heartwood_protocol::is_in;

/// The surest first. A person can have many samples or records, and a study many people.
const PARTICIPANTS: &str = "person_id patient_id subject_id participant_id individual_id member_id \
    bene_id donor_id eid f_eid iid mrn usubjid subjid patid ptid pid seqn ipp patient subject \
    participant record_id record_no record_number sample_id id study_id";

pub(crate) const TABLES_OF_PEOPLE: &str =
    "person persons people patient patients participants subjects demographics";

/// These name a person by themselves.
const DIRECT: &str = "person_source_value ssn nhs_number email phone passport drivers name \
    full_name patient_name";

/// A column that ends in one of [`NUMBERS`] after one of these numbers people.
const PEOPLE: &str = "person patient subject participant individual member bene beneficiary donor pt \
    pat patienten paciente subj nhs chi medicare insurance record chart";
const NUMBERS: &str = "id no nr num number nummer key code ref identifier uuid guid";
/// These are the usual names of a row or a sample as much as of a person.
const AMBIGUOUS: &str = "record_id record_no record_number sample_id id study_id";
/// One person can have many of these.
const EVENTS: &str = "claim clm visit encounter admission hadm stay episode order event row line fall \
    fallnummer specimen";

/// A column with one of these in its name is about something other than who a person is.
const ATTRIBUTES: &str = "age sex gender race ethnicity ethnic year years yr month day days week date \
    time site centre center region country state county arm group status type category class stage \
    grade diagnosis dx condition disease drug medication treatment procedure icd icd9 icd10 code \
    concept vocabulary domain unit value dose quantity supply refills count n total score result outcome \
    event smoker smoking bmi height weight sbp dbp hba1c gene probe feature variant chr chrom pos \
    reason description term level label test department ward";
/// Further words of which column names are made.
const LABELS: &str = "name surname forename firstname lastname first last given family full birth dob of death start end source \
    note notes text comment comments visit sample study case address street town city zip postcode \
    email phone income occupation job who mean sd se p beta estimate min max rate cost amount \
    base log log2fold fold change lfc pvalue padj fdr stat length strand symbol column";

/// The words of the other columns in the code lists of OMOP, MIMIC and UK Biobank.
const DESCRIPTIONS: &str = "valid invalid start end date reason min max levels of separation is \
    hierarchical defines ancestry meaning node parent id selectable long short title label category \
    fluid abbreviation linksto unitname param type description";

/// In lower case, split at punctuation and inside camelCase.
pub(crate) fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower = false;
    for c in name.chars() {
        if !c.is_alphanumeric() || c.is_uppercase() && follows_lower {
            spaced.push(' ');
        }
        spaced.extend(c.to_lowercase().filter(|c| c.is_alphanumeric()));
        follows_lower = c.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// Whether any word of the name is in the list.
pub(crate) fn mentions(name: &str, list: &str) -> bool {
    words(name).iter().any(|word| is_in(list, word))
}

fn place_in(list: &str, name: &str) -> Option<usize> {
    let joined = words(name).concat();
    list.split_whitespace()
        .position(|listed| listed.chars().filter(|c| *c != '_').eq(joined.chars()))
}

/// How sure its name makes it, from 0 for the surest.
pub(crate) fn rank(name: &str) -> Option<usize> {
    place_in(PARTICIPANTS, name)
}

pub(crate) fn is_participant(name: &str) -> bool {
    place_in(PARTICIPANTS, name).is_some()
}

pub(crate) fn is_identifier(name: &str) -> bool {
    is_participant(name) && place_in("study_id", name).is_none()
        || place_in(DIRECT, name).is_some()
        || numbers_people(name)
}

/// Its name leaves no doubt that it numbers people.
pub(crate) fn numbers_people(name: &str) -> bool {
    match &words(name)[..] {
        _ if is_participant(name) => place_in(AMBIGUOUS, name).is_none(),
        [.., last] if is_in("eid mrn iid usubjid subjid patid ptid", last) => true,

        [.., whose, number] if whose == "hospital" => is_in("no nr num number", number),
        [.., whose, number] => is_in(PEOPLE, whose) && is_in(NUMBERS, number),
        [word] => PEOPLE
            .split_whitespace()
            .any(|whose| word.strip_prefix(whose).is_some_and(|rest| is_in(NUMBERS, rest))),
        [] => false,
    }
}

pub(crate) fn is_attribute(name: &str) -> bool {
    mentions(name, ATTRIBUTES)
}

/// It is about something else than a person. `study_code` and `site_pseudonym` are not, though
/// `drug_code` is. With `is_numbering`, its values are long numbers, which most attributes are not.
pub(crate) fn rules_out_people(name: &str, is_numbering: bool) -> bool {
    let is_about =
        |word: &String| is_in(ATTRIBUTES, word) || is_in("hospital zip postal post", word);
    match &words(name)[..] {
        [before @ .., last] if is_in(NUMBERS, last) && (last == "code" || is_attribute(name)) => {
            before.is_empty() || before.iter().any(is_about)
        }
        _ if is_numbering => mentions(
            name,
            "concept date time value quantity count n total pos diagnosis dx procedure",
        ),
        [.., last] => is_in(ATTRIBUTES, last) || is_attribute(name) && last.parse::<u32>().is_ok(),
        [] => false,
    }
}

/// A table with these columns says what codes mean, and is about nobody.
pub(crate) fn list_codes(columns: &[String]) -> bool {
    let is_code = |name: &String| {
        mentions(name, "concept vocabulary domain relationship coding icd icd9 icd10 itemid")
    };
    let describes = |name: &String| {
        is_code(name) && !mentions(name, "source")
            || !is_participant(name)
                && !name.eq_ignore_ascii_case("date")
                && words(name).iter().all(|word| is_in(DESCRIPTIONS, word))
    };
    let is_named =
        |name: &String| mentions(name, "name meaning title label description separation");
    columns.first().is_some_and(is_code)
        && columns.iter().all(describes)
        && (columns.iter().any(is_named) || columns.iter().any(|it| it == "relationship_id"))
}

/// PLINK's family, which has to be spelled alike in every file.
pub(crate) fn is_family(name: &str) -> bool {
    name.trim_start_matches('#').eq_ignore_ascii_case("fid")
}

/// The autosome that a file is named after.
pub(crate) fn chromosome(file: &str) -> Option<usize> {
    words(file).into_iter().rev().find_map(|word| {
        let number = word.strip_prefix("chr").or(word.strip_prefix('c'))?;
        number.parse().ok().filter(|number| (1..=22).contains(number))
    })
}

/// Its numbers are names.
pub(crate) fn is_coded(name: &str) -> bool {
    mentions(
        name,
        "code codes cd coding concept icd icd9 icd10 dx dgns diagnosis itemid ndc cpt zip source",
    )
}

/// Its numbers are amounts, however often each comes.
pub(crate) fn is_measure(name: &str) -> bool {
    let amounts = "age year years yr yob day days week weeks months time count n total quantity \
        supply dose value cost amount income score bmi height weight sbp dbp duration length";
    mentions(name, amounts)
}

pub(crate) fn is_date(name: &str) -> bool {
    mentions(name, "date dt dob dod")
}

pub(crate) fn is_birth(name: &str) -> bool {
    mentions(name, "birth birthdate birthday born dob yob brthdt brthdtc")
}

pub(crate) fn is_death(name: &str) -> bool {
    mentions(name, "death deathdate deathtime died dod dthdt dthdtc")
}

pub(crate) fn is_start(name: &str) -> bool {
    mentions(
        name,
        "start begin from onset admission admit admittime intime enrol enrolment enrollment",
    )
}

pub(crate) fn is_end(name: &str) -> bool {
    mentions(name, "end stop thru discharge dischtime outtime exit")
}

pub(crate) fn numbers_events(name: &str) -> bool {
    mentions(name, EVENTS)
}

/// It is a word of which column names are made.
pub(crate) fn is_known(word: &str) -> bool {
    let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
    [ATTRIBUTES, LABELS, PEOPLE, NUMBERS].iter().any(|list| is_in(list, word) || is_in(list, stem))
}

/// It is made of words that name columns, and would be an odd value. `Omar Eid` and `No` are not.
pub(crate) fn is_label(name: &str) -> bool {
    let words = words(name);
    let is_worded = !words.is_empty() && words.iter().all(|word| is_known(word));
    is_worded && !name.eq_ignore_ascii_case("no")
        || is_identifier(name)
            && (!name.contains(' ') || words.last().is_some_and(|it| is_known(it)))
}

pub(crate) fn is_key(name: &str) -> bool {
    let is_suffix = |word: &String| ["id", "key", "uuid", "guid"].contains(&word.as_str());
    is_participant(name) || numbers_people(name) || words(name).last().is_some_and(is_suffix)
}
