//! Gives each cell of a table its role, from its form and the headings of its row and its column.

use foldhash::HashSet;
use heartwood_protocol::checks::{Correction, Role as Shown};

use super::cell::{Cell, Number};
use super::meaning::{Meaning, is_total, settle, without_size};
use super::table::{Place, Table};
use crate::names;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// Blank, or words.
    Text,
    /// A number that names a row.
    Label,
    Count,
    Share,
    Estimate,
    Extreme,
    ResidualDegrees,
    PersonTime,
    Setting,
    /// Of something that each person has, with no word on how it was summarised.
    Value,
    Unknown,
}

pub(super) struct Reading<'a> {
    pub table: &'a Table,
    pub headings: Vec<String>,
    pub columns: Vec<Meaning>,
    pub rows: Vec<Meaning>,
    /// The columns that say what each row is.
    pub labels: Vec<usize>,
    /// The others.
    pub figures: Vec<usize>,
    /// Its rows and columns are the same variables.
    pub is_matrix: bool,
    pub is_corrected: bool,
    /// Column by column.
    cells: Vec<Cell>,
    roles: Vec<Role>,
}

impl Role {
    pub(super) fn shown(self) -> Shown {
        match self {
            Self::Text | Self::Label => Shown::Label,
            Self::Count => Shown::Count,
            Self::Share => Shown::Share,
            Self::Estimate | Self::Extreme | Self::PersonTime => Shown::Estimate,
            Self::Setting | Self::ResidualDegrees => Shown::Setting,
            Self::Value | Self::Unknown => Shown::Unknown,
        }
    }

    pub(super) fn is_understood(self) -> bool {
        !matches!(self, Self::Value | Self::Unknown)
    }
}

impl From<Shown> for Role {
    fn from(role: Shown) -> Self {
        match role {
            Shown::Label => Self::Label,
            Shown::Count => Self::Count,
            Shown::Share => Self::Share,
            Shown::Estimate => Self::Estimate,
            Shown::Setting => Self::Setting,
            Shown::Unknown => Self::Unknown,
        }
    }
}

impl<'a> Reading<'a> {
    pub(super) fn of(table: &'a Table) -> Self {
        let mut cells = Vec::with_capacity(table.height() * table.width);
        for column in 0..table.width {
            let read = |row| Cell::read(table.text((row, column)), table.has_decimal_comma);
            cells.extend(table.rows().map(read));
        }
        let levels = Vec::from_iter((0..table.width).map(|column| table.levels(column)));
        let mut reading = Self {
            table,
            headings: levels.iter().map(|levels| levels.join(" ")).collect(),
            columns: levels.iter().map(|levels| innermost(levels.iter().copied())).collect(),
            rows: Vec::new(),
            labels: Vec::new(),
            figures: Vec::new(),
            is_matrix: false,
            is_corrected: false,
            roles: vec![Role::Text; cells.len()],
            cells,
        };
        settle(reading.headings.iter().map(String::as_str), &mut reading.columns);
        reading.find_labels();
        reading.rows = reading.row_meanings();
        reading.is_matrix = reading.find_matrix();
        for column in reading.figures.clone() {
            reading.assign(column);
        }
        reading
    }

    pub(super) fn cell(&self, (row, column): Place) -> Cell {
        self.cells[column * self.table.height() + row]
    }

    pub(super) fn role(&self, (row, column): Place) -> Role {
        self.roles[column * self.table.height() + row]
    }

    pub(super) fn set_role(&mut self, (row, column): Place, role: Role) {
        self.roles[column * self.table.height() + row] = role;
        if role != Role::Label && !self.figures.contains(&column) {
            self.labels.retain(|label| *label != column);
            self.figures.push(column);
            self.figures.sort_unstable();
        }
    }

    pub(super) fn correct(&mut self, Correction { row, column, role, .. }: &Correction) {
        let before = self.table.rows_before.unwrap_or(0);
        let is_meant = |place: &Place| row.is_none_or(|row| row == before + place.0 + 1);
        let Some(column) = column.checked_sub(1).filter(|it| *it < self.table.width) else {
            return;
        };
        for place in self.down(column).filter(is_meant) {
            if !matches!(self.cell(place), Cell::Words | Cell::Blank | Cell::Absent) {
                self.set_role(place, Role::from(*role));
            }
        }
        self.is_corrected = true;
    }

    pub(super) fn down(&self, column: usize) -> impl Iterator<Item = Place> + Clone + use<> {
        self.table.rows().map(move |row| (row, column))
    }

    /// Every cell that is not in a column of labels, row by row.
    pub(super) fn places(&self) -> impl Iterator<Item = Place> {
        self.table.rows().flat_map(|row| self.figures.iter().map(move |column| (row, *column)))
    }

    pub(super) fn columns_with(&self, role: Role) -> Vec<usize> {
        let has = |column: &usize| {
            self.down(*column).any(|place| self.role(place) == role && !self.cell(place).is_empty())
        };
        self.figures.iter().copied().filter(has).collect()
    }

    /// `None` if it is hidden, or no count.
    pub(super) fn count(&self, place: Place) -> Option<u64> {
        let lead = self.cell(place).lead().filter(|_| self.role(place) == Role::Count);
        lead.map(|lead| lead.value.round() as u64)
    }

    /// What its column says of it, or else its row.
    pub(super) fn meaning(&self, (row, column): Place) -> Meaning {
        match (self.columns[column], self.rows[row]) {
            (column, row) if !column.summarises() && row.summarises() => row,
            (Meaning::Size, row) if row.summarises() => row,
            // `Cases` can head a group as well as a count.
            (
                Meaning::Count,
                own @ (Meaning::Estimate | Meaning::Mean | Meaning::Extreme | Meaning::Share),
            ) if !matches!(self.cell((row, column)), Cell::Number(it) if it.is_plain()) => own,
            (Meaning::Unknown, row) => row,
            (column, _) => column,
        }
    }

    /// A label that is left blank is the same as the one above.
    pub(super) fn label(&self, row: usize, column: usize) -> &str {
        let is_outer = self.labels.last() != Some(&column)
            && self.labels.iter().any(|it| *it > column && !self.table.text((row, *it)).is_empty());
        let rows = (0..=row).rev().take(if is_outer { 500 } else { 1 });
        rows.map(|row| self.table.text((row, column))).find(|it| !it.is_empty()).unwrap_or("")
    }

    pub(super) fn row_name(&self, row: usize) -> String {
        let labels = self.naming().map(|column| self.label(row, column));
        Vec::from_iter(labels.filter(|label| !label.is_empty()).take(3)).join(", ")
    }

    /// The columns of labels, without one that only numbers the rows.
    pub(super) fn naming(&self) -> impl Iterator<Item = usize> + Clone {
        let is_numbering = self.labels.len() > 1 && self.is_numbering(self.labels[0]);
        self.labels.iter().copied().skip(is_numbering.into())
    }

    pub(super) fn is_numbering(&self, column: usize) -> bool {
        column == 0
            && ["", "index", "#", "__index_level_0__"].contains(&self.headings[0].as_str())
            && self
                .down(0)
                .take(50)
                .all(|place| !matches!(self.cell(place), Cell::Words | Cell::Interval(_)))
    }

    /// No two rows have the same labels in these columns.
    pub(super) fn tells_rows_apart(&self, columns: &[usize]) -> bool {
        let mut seen = HashSet::default();
        let key = |row| Vec::from_iter(columns.iter().map(|column| self.label(row, *column)));
        self.table.rows().take(2000).all(|row| seen.insert(key(row)))
    }

    fn find_labels(&mut self) {
        let mut is_leading = true;
        for column in 0..self.table.width {
            let is_worded = self.down(column).all(|place| self.cell(place).lead().is_none())
                && self.down(column).any(|place| self.cell(place) == Cell::Words)
                && !self.columns[column].counts();
            is_leading = is_leading
                && column + 1 < self.table.width
                && (is_worded || self.names_rows(column));
            if is_leading
                || is_worded
                    && self.down(column).all(|place| {
                        !matches!(self.cell(place), Cell::Interval(_) | Cell::Bound(_))
                    })
            {
                self.labels.push(column);
                for (row, _) in self.down(column) {
                    if !matches!(self.cell((row, column)), Cell::Words | Cell::Blank) {
                        self.roles[column * self.table.height() + row] = Role::Label;
                    }
                }
            } else {
                self.figures.push(column);
            }
        }
    }

    /// Of a column that has numbers, and only labels before it.
    fn names_rows(&self, column: usize) -> bool {
        let (meaning, heading) = (self.columns[column], &self.headings[column]);
        let cells = || self.down(column).map(|place| self.cell(place));
        if column < self.table.index_width
            || matches!(meaning, Meaning::Position | Meaning::Setting)
        {
            return true;
        } else if !cells().any(|cell| cell.lead().is_some()) {
            return !meaning.summarises()
                || column == 0
                || meaning == Meaning::Extreme
                    && cells().all(|cell| matches!(cell, Cell::Interval(_) | Cell::Bound(_)));
        }
        let after = &self.columns[column + 1..];
        let is_summarised = after.iter().any(|meaning| meaning.summarises());
        let has_words =
            cells().any(|cell| matches!(cell, Cell::Words | Cell::Interval(_) | Cell::Bound(_)));
        let is_stub = heading.is_empty() && self.headings[column..].iter().any(|it| !it.is_empty());
        if is_stub || column == 0 && has_words && !meaning.counts() {
            return true;
        }
        let numbers = cells()
            .filter_map(|cell| if let Cell::Number(it) = cell { Some(it.value) } else { None });
        let mut codes = Vec::from_iter(numbers);
        let is_sorted = codes.is_sorted_by(|a, b| a < b);
        codes.sort_by(f64::total_cmp);
        codes.dedup();
        let step = codes.get(1).map_or(0.0, |second| second - codes[0]);
        let is_regular =
            codes.len() > 1 && codes.windows(2).all(|it| (it[1] - it[0] - step).abs() < 1e-9);
        let is_series = is_regular && step == 1.0 && (0.0..=1.0).contains(&codes[0]);
        let before =
            Vec::from_iter(self.labels.iter().copied().filter(|it| !self.is_numbering(*it)));
        // One more label is needed only while two rows still look the same.
        let is_needed = || before.is_empty() || !self.tells_rows_apart(&before);
        let are_years =
            codes.iter().all(|code| (1900.0..2100.0).contains(code)) && is_regular && step == 1.0;
        match meaning {
            Meaning::Breakdown => {
                is_summarised || is_needed() && (is_regular || is_sorted || has_words) || is_series
            }
            Meaning::Measure => {
                is_needed()
                    && (after.iter().any(|it| it.counts())
                        || is_regular && is_sorted && codes.len() > 2
                        || is_summarised && is_regular)
            }
            // The edges of a histogram's bars.
            Meaning::Extreme | Meaning::Symbol => {
                is_regular && is_sorted && codes.len() > 2 && after.iter().any(|it| it.counts())
            }
            Meaning::Unknown => {
                is_needed()
                    && (is_series
                        || are_years
                        || is_regular && codes.len() > 3
                        || codes.len() > 5
                            && codes.iter().all(|it| it.fract() == 0.0)
                            && (0.0..=1.0).contains(&codes[0])
                            && codes[codes.len() - 1] < 1.3 * codes.len() as f64)
            }
            Meaning::Estimate if names::mentions(heading, "quartile quantile percentile") => {
                is_needed() && (is_summarised || is_sorted && column == 0)
            }
            _ => {
                is_needed()
                    && is_series
                    && is_sorted
                    && codes.len() > 3
                    && after.iter().any(|it| it.counts())
            }
        }
    }

    fn row_meanings(&self) -> Vec<Meaning> {
        let table = self.table;
        if !table.statements.is_empty() {
            return table.statements.iter().map(|statement| statement.meaning).collect();
        }
        let is_open = |column: &usize| {
            !self.columns[*column].summarises()
                && self.down(*column).any(|place| !self.cell(place).is_empty())
        };
        let is_genomic = self.columns.contains(&Meaning::Position);
        if table.rows_before.is_some() && (is_genomic || !self.figures.iter().any(is_open)) {
            return vec![Meaning::Unknown; table.height()];
        }
        let (naming, mut subheading) = (Vec::from_iter(self.naming()), Meaning::Unknown);
        let leading = Vec::from_iter(
            naming.iter().copied().filter(|it| self.figures.first().is_none_or(|first| it < first)),
        );
        let meaning = |row: usize| {
            let labels = leading.iter().map(|column| self.label(row, *column));
            let own = innermost(
                labels.filter(|label| label.len() > 1 || ["n", "N", "p", "P", "%"].contains(label)),
            );
            let cells = || self.figures.iter().map(|column| self.cell((row, *column)));
            if cells().all(|cell| cell == Cell::Blank) {
                subheading = own;
            }
            let has_decimals = cells().filter_map(Cell::lead).any(|lead| lead.places > 0);
            match (own, subheading) {
                (Meaning::Unknown, Meaning::Estimate | Meaning::Mean) if has_decimals => subheading,
                (Meaning::Unknown, Meaning::Extreme | Meaning::Share) if has_decimals => subheading,
                _ => own,
            }
        };
        let mut meanings = Vec::from_iter(table.rows().map(meaning));
        if let Some(stub) = leading.last() {
            settle(self.down(*stub).map(|place| table.text(place)), &mut meanings);
        }
        meanings
    }

    fn find_matrix(&self) -> bool {
        let (Some(stub), size) = (self.labels.last(), self.figures.len()) else { return false };
        let lead = |row: usize, at: usize| self.cell((row, self.figures[at])).lead();
        size > 1
            && size == self.table.height()
            && (0..size).all(|at| self.table.text((at, *stub)) == self.headings[self.figures[at]])
            && (0..size)
                .all(|a| (0..a).all(|b| lead(a, b).zip(lead(b, a)).is_none_or(|(x, y)| x == y)))
            && (0..size).any(|a| (0..size).any(|b| lead(a, b).is_some_and(|it| !it.is_whole())))
    }

    fn assign(&mut self, column: usize) {
        let own = self.columns[column];
        let is_open = |row: usize| !self.rows[row].summarises();
        let leads =
            || self.down(column).filter_map(|place| Some((place.0, self.cell(place).lead()?)));
        let form = Form {
            has_fractions: leads().any(|(row, lead)| {
                is_open(row)
                    && !lead.is_whole()
                    && !lead.is_percent
                    && matches!(self.cell((row, column)), Cell::Number(_))
            }),
            has_plain: leads().any(|(row, lead)| is_open(row) && lead.is_plain()),
            is_all_plain: leads().all(|(_, lead)| lead.is_plain()),
            is_below_one: leads().all(|(_, lead)| lead.value <= 1.0),
            follows_estimate: column > 0
                && self
                    .down(column - 1)
                    .any(|place| matches!(self.role(place), Role::Estimate | Role::Share)),
            has_estimates: self.columns.contains(&Meaning::Estimate),
            has_counts: self.columns.iter().any(|it| matches!(it, Meaning::Size | Meaning::Count)),
        };
        let is_residual =
            |row: usize| names::mentions(&self.row_name(row), "residual residuals error within");
        let mut roles = Vec::with_capacity(self.table.height());
        for place @ (row, _) in self.down(column) {
            roles.push(match (self.cell(place), own) {
                (Cell::Words, _) => Role::Text,
                (Cell::Number(_), _) if self.is_matrix => Role::Estimate,
                (Cell::Number(_), Meaning::Degrees) if is_residual(row) => Role::ResidualDegrees,
                // South Dakota, in a column of plain counts.
                (Cell::Number(_), _)
                    if own.counts() && form.is_all_plain && !is_total(&self.headings[column]) =>
                {
                    Role::Count
                }
                // The `100.00` at the foot of a column of shares counts nobody.
                (Cell::Number(it), Meaning::Unknown)
                    if form.has_fractions
                        && it.places > 0
                        && it.value <= 100.0
                        && is_total(&self.row_name(row)) =>
                {
                    Role::Unknown
                }
                // `mortality` can head a number of deaths.
                (Cell::Number(_), Meaning::Share)
                    if form.is_all_plain && !names_its_scale(&self.headings[column]) =>
                {
                    Role::Count
                }
                (cell, _) => form.role(
                    cell,
                    self.meaning(place),
                    own == self.meaning(place),
                    !self.table.statements.is_empty(),
                ),
            });
        }
        let has_counts =
            self.down(column).any(|it| roles[it.0] == Role::Count && !self.cell(it).is_empty());
        for (row, role) in roles.into_iter().enumerate() {
            let is_nothing =
                self.cell((row, column)).is_empty() && !(role == Role::Count && has_counts);
            self.roles[column * self.table.height() + row] =
                if is_nothing { Role::Text } else { role };
        }
    }

    pub(super) fn size_in_heading(&self, column: usize) -> Option<u64> {
        self.table.levels(column).into_iter().rev().find_map(|level| without_size(level).1)
    }
}

/// What the numbers of one column have in common.
struct Form {
    has_fractions: bool,
    has_plain: bool,
    is_all_plain: bool,
    is_below_one: bool,
    follows_estimate: bool,
    has_estimates: bool,
    has_counts: bool,
}

impl Form {
    /// `is_headed` if the meaning is its column's, and `is_stated` if it is a sentence's.
    fn role(&self, cell: Cell, meaning: Meaning, is_headed: bool, is_stated: bool) -> Role {
        let is_counted =
            |lead: Number| lead.is_whole() && (lead.places == 0 || !self.has_fractions);
        match (cell, meaning) {
            (Cell::Fraction { .. }, _) => Role::Count,
            (_, Meaning::Extreme) => Role::Extreme,
            (Cell::Pair(lead, share), _) if lead.is_plain() && share.is_percent => Role::Count,
            (_, Meaning::ResidualDegrees) => Role::ResidualDegrees,
            (_, Meaning::Degrees | Meaning::Setting | Meaning::Position) => Role::Setting,
            (_, Meaning::PersonTime) => Role::PersonTime,
            (_, Meaning::Mean | Meaning::Estimate | Meaning::Survival) => Role::Estimate,
            (Cell::Pair(lead, _), Meaning::Share) if lead.is_plain() => Role::Count,
            (Cell::Hidden { .. }, Meaning::Share) if !is_headed => Role::Count,
            (_, Meaning::Share | Meaning::Rate(_) | Meaning::AlleleFrequency) => Role::Share,
            (_, Meaning::Cumulative)
                if self.has_fractions || cell.lead().is_some_and(|it| it.is_percent) =>
            {
                if self.has_counts { Role::Estimate } else { Role::Unknown }
            }
            (_, Meaning::Fitted)
                if is_headed && !self.is_all_plain
                    || cell.lead().is_some_and(|it| !it.is_plain())
                    || matches!(cell, Cell::Interval(_) | Cell::Bound(_)) =>
            {
                Role::Estimate
            }
            (_, Meaning::Symbol)
                if is_stated || is_headed && (!self.is_all_plain || self.has_estimates) =>
            {
                Role::Estimate
            }
            (_, Meaning::Symbol)
                if cell.lead().is_none_or(|lead| !lead.is_whole())
                    && !matches!(cell, Cell::Hidden { .. } | Cell::Blank | Cell::Absent) =>
            {
                Role::Estimate
            }
            (Cell::Number(lead) | Cell::Spread(lead) | Cell::Bound(lead), _) if lead.is_percent => {
                Role::Share
            }
            (Cell::Number(lead), Meaning::Sum) if !lead.is_whole() => Role::Estimate,
            (Cell::Number(_), _) if meaning.counts() && self.has_fractions && self.is_below_one => {
                Role::Share
            }
            (Cell::Pair(lead, _) | Cell::Spread(lead), _) if lead.places > 0 => Role::Estimate,
            (Cell::Number(lead), _) if meaning.counts() && !lead.is_whole() => Role::Unknown,
            (Cell::Spread(_), _) if meaning.counts() && meaning != Meaning::Size => Role::Count,
            (Cell::Spread(_), _) | (Cell::Pair(..), Meaning::Measure) => Role::Estimate,
            (Cell::Interval(_), _) if self.follows_estimate && !meaning.counts() => Role::Estimate,
            _ if meaning.counts() => Role::Count,
            (Cell::Interval(_) | Cell::Bound(_), _) => Role::Unknown,
            (_, Meaning::Measure | Meaning::Listed) => Role::Value,
            (_, Meaning::Breakdown) if is_headed => Role::Value,
            (Cell::Number(_), _) if is_stated => Role::Unknown,
            (Cell::Number(lead), _)
                if !is_counted(lead) || self.has_fractions && !self.has_plain =>
            {
                Role::Unknown
            }
            _ => Role::Count,
        }
    }
}

pub(super) fn names_its_scale(heading: &str) -> bool {
    heading.contains('%')
        || names::mentions(heading, "percent percentage pct perc prozent pourcentage porcentaje")
}

/// The last of some headings that says how values were summarised, or else the last of them.
fn innermost<'a>(levels: impl DoubleEndedIterator<Item = &'a str>) -> Meaning {
    let levels = Vec::from_iter(levels.rev().filter(|level| !level.is_empty()).map(Meaning::of));
    if levels.contains(&Meaning::Cumulative) {
        return Meaning::Cumulative;
    }
    let is_telling = |meaning: &&Meaning| {
        meaning.summarises()
            && !matches!(meaning, Meaning::Size | Meaning::Symbol | Meaning::Fitted)
    };
    match levels
        .iter()
        .find(is_telling)
        .or(levels.iter().find(|it| it.summarises()))
        .or(levels.first())
    {
        // Counted within a group, or for one variable.
        Some(Meaning::Size) if levels.len() > 1 && levels[0] != Meaning::Size => Meaning::Count,
        Some(_) if levels[0] == Meaning::Size && levels.contains(&Meaning::Measure) => {
            Meaning::Count
        }
        meaning => meaning.copied().unwrap_or_default(),
    }
}
