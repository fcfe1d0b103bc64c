//! Which column says whose row it is, and which others could.
//!
//! One is proposed, from its name, its first values and the other tables. That can be wrong, so a
//! level has to be common by every column that could be a person's.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use crate::columns::cell::{Cell, shape};
use crate::columns::column::Person;
use crate::columns::dates::DateFormat;
use crate::columns::header::is_full_name;
use crate::columns::owners::MOST_KEYS;
use crate::columns::tally::FEW;
use crate::{identifiers, names};

/// Beside the participant and the columns that are named for people.
const MOST_CANDIDATES: usize = 8;
/// A column with more values than this could number people, whatever else does.
pub(crate) const MANY: usize = 300;

/// A table's column names and its first rows.
#[derive(Default)]
pub(crate) struct FirstRows {
    pub names: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

/// What a dataset's tables have in common.
#[derive(Default)]
pub(crate) struct Joins {
    /// How many tables have a key of each name.
    tables: HashMap<String, usize>,
    /// The first values of the columns that are named for people.
    people: HashSet<u64>,
    /// The names of the columns beside those, of which one person can have many values.
    finer: HashSet<String>,
}

/// What the researcher has said of one table.
#[derive(Clone, Copy, Default)]
pub(crate) enum Chosen {
    #[default]
    Nothing,
    Column(usize),
    NoColumn,
}

#[derive(Default)]
pub(crate) struct Keys {
    pub participant: Option<usize>,
    /// A level's sharers are counted by each of these.
    pub counted: Vec<Candidate>,
    /// Their values are looked for in outputs.
    pub indexed: Vec<usize>,
    /// A name or the researcher has said who the people are.
    pub is_settled: bool,
    /// People cannot be counted in it: its key numbers something of which one person can have many.
    pub is_finer: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    pub at: usize,
    sign: Evidence,
}

/// Why a column could be a person's, from the weakest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// Nothing says that it is not.
    None,
    /// Its cells are written as people's names are.
    Names,
    Values,
    KeyName,
    /// A name, an address or the like.
    Direct,
    /// It has the values of another table's people.
    Joined,
    Certain,
}

impl FirstRows {
    pub(crate) fn values(&self, at: usize) -> impl Iterator<Item = &str> + Clone {
        self.untrimmed(at).map(str::trim)
    }

    pub(crate) fn untrimmed(&self, at: usize) -> impl Iterator<Item = &str> + Clone {
        let cells = self.rows.iter().filter_map(move |row| row.get(at)).map(String::as_str);
        cells.filter(|cell| !Cell::is_missing(cell))
    }

    /// Of the dates among them, so that a later 01/02 is read as they are.
    pub(crate) fn date_format(&self, at: usize) -> Option<DateFormat> {
        let mut format = None;
        for cell in self.values(at) {
            if let Cell::Date(spelled) = Cell::read(cell.as_bytes()) {
                spelled.refine(&mut format);
            }
        }
        format
    }

    /// It varies, but not among the rows of one participant.
    pub(crate) fn is_personal(&self, at: usize, participant: usize) -> bool {
        let mut seen = HashMap::new();
        let mut pairs = self.rows.iter().filter_map(|row| row.get(participant).zip(row.get(at)));
        pairs.all(|(whose, cell)| *seen.entry(whose).or_insert(cell) == cell)
            && seen.len() + FEW <= self.rows.len()
            && self.values(at).any(|cell| Some(cell) != self.values(at).next())
    }

    /// It numbers a participant's rows, as a visit does: few values, none twice, and one that nearly all have.
    pub(crate) fn is_occasion(&self, at: usize, participant: usize) -> bool {
        let pairs = self.rows.iter().filter_map(|row| row.get(participant).zip(row.get(at)));
        let (mut seen, mut people, mut counts) =
            (HashSet::new(), HashSet::new(), HashMap::<_, usize>::new());
        for (whose, cell) in pairs {
            people.insert(whose);
            *counts.entry(cell).or_default() += 1;
            if !seen.insert((whose, cell)) || Cell::is_missing(cell) || counts.len() > FEW {
                return false;
            }
        }
        people.len() + FEW <= seen.len()
            && counts.values().any(|count| count * 5 >= people.len() * 4)
    }

    /// A few may differ, as a second row of headings does.
    pub(crate) fn mostly(&self, at: usize, test: impl Fn(&str) -> bool) -> bool {
        let count = self.values(at).count();
        count > 0 && self.values(at).filter(|cell| test(cell)).count() * 3 >= count * 2
    }

    fn sign(&self, at: usize, joins: &Joins) -> Option<Evidence> {
        let name = &self.names[at];
        let is_date = |cell: &str| matches!(Cell::read(cell.as_bytes()), Cell::Date(_));
        let is_measure = |cell: &str| match Cell::read(cell.as_bytes()) {
            Cell::Number(number) => number.places > 0 && !cell.ends_with(".0"),
            _ => is_date(cell),
        };
        let is_long = |cell: &str| long_number(cell).is_some() && !is_measure(cell);
        Some(match () {
            () if names::numbers_people(name) => Evidence::Certain,
            () if names::is_family(name) => return None,
            () if names::is_identifier(name) && !names::is_key(name) => Evidence::Direct,
            () if names::rules_out_people(name, self.mostly(at, is_long))
                || self.values(at).next().is_none() =>
            {
                return None;
            }
            () if self.mostly(at, |cell| joins.is_person(cell)) => Evidence::Joined,
            () if names::is_key(name) => Evidence::KeyName,
            () if self.mostly(at, is_date) => return None,
            () if self.mostly(at, is_measure) => Evidence::None,
            () if self.mostly(at, is_numbering) => Evidence::Values,
            () if names::mentions(name, "who initials") => Evidence::Direct,
            () if self.mostly(at, is_full_name) => Evidence::Names,
            () => Evidence::None,
        })
    }
}

/// It looks like a number that was given to someone.
pub(crate) fn is_numbering(cell: &str) -> bool {
    let digits = cell.bytes().filter(|byte| shape(*byte) == b'9').count();
    digits >= 3 && (4..=64).contains(&cell.len())
}

impl Joins {
    pub(crate) fn is_person(&self, cell: &str) -> bool {
        is_numbering(cell) && self.people.contains(&identifiers::hash(cell.as_bytes()))
    }

    pub(crate) fn add(&mut self, table: &FirstRows) {
        for (at, name) in table.names.iter().enumerate() {
            *self.tables.entry(names::words(name).concat()).or_default() += 1;
            if names::numbers_people(name) {
                self.people.extend(table.values(at).map(|cell| identifiers::hash(cell.as_bytes())));
                self.finer.extend(table.names.iter().map(|name| names::words(name).concat()));
            }
        }
    }
}

impl Keys {
    pub(crate) fn of(table: &FirstRows, joins: &Joins, chosen: Chosen) -> Self {
        let candidate = |at| match chosen {
            Chosen::Column(column) if column == at => {
                Some(Candidate { at, sign: Evidence::Certain })
            }
            _ => Some(Candidate { at, sign: table.sign(at, joins)? }),
        };
        let mut counted: Vec<_> = (0..table.names.len()).filter_map(candidate).collect();
        counted.sort_by_cached_key(|&Candidate { at, sign }| {
            let name = &table.names[at];
            let shared = joins.tables.get(&names::words(name).concat()).copied().unwrap_or(1);
            let rank = names::rank(name).unwrap_or(usize::MAX);
            let named = rank * usize::from(sign == Evidence::Certain);
            (Reverse(sign), named, names::numbers_events(name), Reverse(shared), rank, at)
        });
        let participant = match chosen {
            Chosen::Column(at) => Some(at),
            Chosen::NoColumn => None,
            Chosen::Nothing => {
                counted.first().filter(|best| best.sign > Evidence::Names).map(|best| best.at)
            }
        };
        let is_settled = counted.first().is_some_and(|best| best.sign >= Evidence::Joined);
        let is_finer = !is_settled
            && participant.is_some_and(|at| {
                let name = &table.names[at];
                names::numbers_events(name) || joins.finer.contains(&names::words(name).concat())
            });
        let is_identifying = |Candidate { at, sign }: &&Candidate| match chosen {
            _ if Some(*at) == participant => true,
            Chosen::NoColumn => *sign == Evidence::Certain,
            // The proposal may be wrong.
            Chosen::Nothing if !is_settled && *sign >= Evidence::Values => {
                table.mostly(*at, is_numbering)
                    && !names::mentions(&table.names[*at], "cost amount income zip")
                    || names::is_identifier(&table.names[*at])
            }
            _ => *sign >= Evidence::Direct || names::is_identifier(&table.names[*at]),
        };
        let indexed = counted.iter().filter(is_identifying).map(|candidate| candidate.at).collect();
        counted.retain(|candidate| !is_settled || candidate.sign > Evidence::Names);
        let certain =
            counted.iter().filter(|candidate| candidate.sign == Evidence::Certain).count();
        // One place is left for the number of the row.
        let are_too_many = certain >= MOST_KEYS;
        counted.truncate((certain + MOST_CANDIDATES).min(MOST_KEYS - 1));
        Self { participant, counted, indexed, is_settled, is_finer: is_finer || are_too_many }
    }

    pub(crate) fn person(&self, table: &FirstRows, at: usize) -> Option<Person> {
        let own = self.participant?;
        let is_twin = || table.rows.iter().all(|row| row.get(at) == row.get(own));
        match self.counted.iter().find(|other| other.at == at).map(|other| other.sign) {
            _ if at == own || names::is_family(&table.names[at]) => Some(Person::Own),
            Some(Evidence::Joined | Evidence::Certain) if is_twin() => Some(Person::Own),
            Some(Evidence::Certain) => Some(Person::Alias),
            Some(Evidence::Joined) => Some(Person::Other),
            _ => None,
        }
    }

    /// Whether one of `counted` could be a person's, having had so many different values.
    pub(crate) fn counts(&self, key: usize, name: &str, values: usize) -> bool {
        let Candidate { at, sign } = self.counted[key];
        let least = match sign {
            _ if self.participant == Some(at) => 0,
            _ if sign >= Evidence::Direct || names::is_identifier(name) => 1,
            _ if self.is_settled => MANY + 1,
            Evidence::Names if self.participant.is_none() => 1,
            Evidence::None | Evidence::Names => FEW + 1,
            _ => 1,
        };
        values >= least
    }
}

/// Five or more digits in a row, unless they look like a date.
pub(crate) fn long_number(name: &str) -> Option<&str> {
    let is_date = |run: &str| [6, 8].contains(&run.len()) && ("1990".."2050").contains(&&run[..4]);
    name.split(|c: char| !c.is_ascii_digit()).find(|run| run.len() >= 5 && !is_date(run))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_rows(text: &str) -> FirstRows {
        let mut rows = text.lines().map(|line| line.split(',').map(str::to_owned).collect());
        FirstRows { names: rows.next().unwrap(), rows: rows.collect() }
    }

    #[test]
    fn the_participant_is_proposed_from_names_values_and_joins() {
        let mut joins = Joins::default();
        joins.add(&first_rows("patient_id\nAB-1001\nAB-1002"));
        let cases = [
            ("participant.eid,diagnosis\n1,x", Some(0)),
            ("id,hospital_no\n1,2", Some(1)),
            ("visit_id,NHSNumber\n1,2", Some(1)),
            ("dx,Fall\nx,77001\nx,77002", Some(1)),
            ("visit_id,whose\n1,AB-1001\n2,AB-1002", Some(1)),
            ("concept_id,concept_name,hospital_code\n201826,Gout,H0001", None),
            ("town,dose\nEly,1.5", None),
            ("CLM_ID,DESYNPUF_ID\n352726,000ABC00", Some(1)),
            ("Fallnummer,Patientennummer\n93181243,500000", Some(1)),
            ("dx,trial_label\nx,4471000", Some(1)),
            ("dx,centre_pseudonym\nx,A123", Some(1)),
            ("dx,study_code\nx,S1001", Some(1)),
            ("dx,test_subject\nx,7001", Some(1)),
        ];
        for (table, expected) in cases {
            assert_eq!(
                Keys::of(&first_rows(table), &joins, Chosen::Nothing).participant,
                expected,
                "{table}"
            );
        }
    }
}
