//! What the name of a column says about it.

/// The surest first. A person can have many samples or records, and a study many people.
const PARTICIPANTS: &str = "person_id patient_id subject_id participant_id individual_id member_id \
    bene_id donor_id eid f_eid iid mrn usubjid subjid patid ptid pid patient subject participant \
    record_id sample_id id study_id";

/// These name a person by themselves.
const DIRECT: &str = "person_source_value ssn nhs_number email phone passport drivers name \
    full_name patient_name";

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
    words(name).iter().any(|word| list.split_whitespace().any(|listed| listed == word))
}

fn place_in(list: &str, name: &str) -> Option<usize> {
    let joined = words(name).concat();
    list.split_whitespace()
        .position(|listed| listed.chars().filter(|c| *c != '_').eq(joined.chars()))
}

/// The column that says whose row it is.
pub(crate) fn participant_column(names: &[String]) -> Option<usize> {
    let ranked =
        names.iter().zip(0..).filter_map(|(name, at)| Some((place_in(PARTICIPANTS, name)?, at)));
    ranked.min().map(|(_, at)| at)
}

pub(crate) fn is_participant(name: &str) -> bool {
    place_in(PARTICIPANTS, name).is_some()
}

pub(crate) fn is_identifier(name: &str) -> bool {
    is_participant(name) && place_in("study_id", name).is_none() || place_in(DIRECT, name).is_some()
}

pub(crate) fn is_key(name: &str) -> bool {
    let is_suffix = |word: &String| ["id", "key", "uuid", "guid"].contains(&word.as_str());
    is_participant(name) || words(name).last().is_some_and(is_suffix)
}
