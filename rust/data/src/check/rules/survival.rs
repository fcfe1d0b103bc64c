//! A survival curve falls each time that someone has the event, so its steps count people.

use heartwood_protocol::checks::ConcernKind::SurvivalStep;

use super::Examination;
use crate::check::meaning::Meaning;
use crate::check::roles::Role;
use crate::names;

/// With more points than this and nothing to say how many were at risk, a step may be one person.
const FEW_POINTS: usize = 12;

/// Among 10,000 people, this is a step of 20.
const FINE: f64 = 0.002;

impl Examination<'_> {
    /// A curve's interval moves with it, and stands in for it if it is not shown.
    fn curves(&self) -> Vec<usize> {
        let (reading, figures) = (&self.reading, self.reading.figures.iter().copied());
        let curves =
            Vec::from_iter(figures.clone().filter(|it| reading.columns[*it] == Meaning::Survival));
        let is_limit = |it: &usize| {
            let heading = &reading.headings[*it];
            names::mentions(heading, "km survival surv") && names::mentions(heading, "lower upper")
        };
        if curves.is_empty() { figures.filter(is_limit).take(1).collect() } else { curves }
    }

    pub(super) fn check_survival(&mut self) {
        for column in self.curves() {
            let reading = &self.reading;
            let points = Vec::from_iter(
                reading.down(column).filter_map(|it| Some((it.0, reading.cell(it).lead()?.value))),
            );
            let scale = if points.iter().any(|(_, value)| *value > 10.0) { 0.01 } else { 1.0 };
            let steps =
                points.windows(2).map(|it| (it[0].0, it[1].0, (it[0].1 - it[1].1).abs() * scale));
            let steps = Vec::from_iter(steps.filter(|(.., fall)| *fall > 0.0));
            let counts = reading.columns_with(Role::Count);
            let at_risk = counts.iter().find(|it| reading.columns[**it] == Meaning::AtRisk);
            let Some(clock) = reading.labels.iter().rev().find(|it| {
                points.iter().all(|(row, _)| reading.cell((*row, **it)).lead().is_some())
            }) else {
                self.check_survivors(column);
                continue;
            };
            // Its counts of events say the same exactly, and are checked as counts.
            if counts.iter().any(|it| reading.columns[*it] == Meaning::Count) || steps.is_empty() {
                continue;
            }
            let size = |row: usize| {
                at_risk.and_then(|it| reading.count((row, *it))).or(reading
                    .table
                    .sizes
                    .first()
                    .copied())
            };
            let times = Vec::from_iter(
                reading.down(*clock).filter_map(|it| Some(reading.cell(it).lead()?.value)),
            );
            let mut gaps = Vec::from_iter(
                times
                    .windows(2)
                    .map(|it| ((it[1] - it[0]) * 1e3).round() as i64)
                    .filter(|gap| *gap > 0),
            );
            gaps.sort_unstable();
            gaps.dedup();
            // On a grid, the times are the analyst's. Otherwise each is when something happened to someone.
            let is_grid = gaps.len() <= 2
                || times.iter().all(|time| {
                    [365.0, 365.25, 30.0, 50.0, 12.0].iter().any(|unit| time % unit == 0.0)
                });
            let small = steps.iter().find_map(|(before, row, fall)| {
                Some((*row, fall * size(*before)? as f64)).filter(|it| it.1 < self.limit() + 0.5)
            });
            match small {
                Some((row, people)) => self.flag(SurvivalStep, (row, column), || format!("is a step of about {} people", people.round().max(1.0))),
                None if size(steps[0].0).is_some() => {}
                None if let Some((_, row, _)) = steps.iter().find(|it| it.2 < FINE) => self.flag(SurvivalStep, (*row, column), || {
                    "is so small a step that it may be a few people's events".to_owned()
                }),
                None if points.len() <= FEW_POINTS && (is_grid || points.len() <= 4) => {}
                None if is_grid && points.len() <= 10 * FEW_POINTS => {
                    self.doubt((steps[0].1, column), "is a step of a curve, and nothing says how many people it stands for")
                }
                None => self.flag(SurvivalStep, (steps[0].1, column), || {
                    format!("is the first of {} steps of a curve, each of which may be one person's event", steps.len())
                }),
            }
        }
    }
}
