//! Which other cells to hide, so that each small count could be a large one.
//!
//! For each in turn, the cheapest change to the table is found that lifts it over the rule's limit
//! and keeps every sum. All that the change moves is hidden. Then each cell of the cover is shown
//! again, if the others will do without it.

use std::collections::{BTreeSet, HashMap};

use crate::check::rules::{Bounds, Examination, Network, Quantity, Relation, Total};
use crate::check::table::Place;

/// Adds the cover to `hidden`. Returns the shares that have to go too, since they give a total away.
pub(super) fn extend(
    examined: &Examination,
    hidden: &mut BTreeSet<Place>,
) -> Option<BTreeSet<Place>> {
    let mut guessed = HashMap::new();
    for (network, _, filled) in examined.hidden_networks() {
        guessed.extend(network.quantities.into_iter().zip(filled?));
    }
    let cell =
        |place| examined.total(Total::Cell(place)).or(guessed.get(&Quantity::Cell(place)).copied());
    let value = |quantity| match quantity {
        Quantity::Cell(place) => cell(place),
        Quantity::Implied(at) => examined.total(Total::Implied(at)),
        Quantity::Remainder(at) => {
            let sum = &examined.sums[at];
            let total = if let Total::Cell(place) = sum.total {
                cell(place)
            } else {
                examined.total(sum.total)
            };
            Some(total? - sum.parts.iter().map(|part| cell(*part)).sum::<Option<f64>>()?)
        }
    };
    let mut shares = BTreeSet::new();
    for network in Network::all_in(&examined.sums, |_| None) {
        let values = network.quantities.iter().map(|it| value(*it)).collect::<Option<_>>()?;
        let cover = Cover { examined, network: &network, values };
        for at in cover.choose(hidden)? {
            match network.quantities[at] {
                Quantity::Cell(place) => drop(hidden.insert(place)),
                Quantity::Implied(at) => shares.extend(&examined.implied[at].1),
                Quantity::Remainder(_) => {}
            }
        }
    }
    Some(shares)
}

struct Cover<'a> {
    examined: &'a Examination<'a>,
    network: &'a Network,
    values: Vec<f64>,
}

impl Cover<'_> {
    fn choose(&self, cells: &BTreeSet<Place>) -> Option<BTreeSet<usize>> {
        let all = || self.network.quantities.iter().copied().enumerate();
        let is_given =
            |quantity| matches!(quantity, Quantity::Cell(place) if cells.contains(&place));
        let given = BTreeSet::from_iter(all().filter(|(_, it)| is_given(*it)).map(|(at, _)| at));
        let is_target = |(at, quantity): &(usize, Quantity)| match *quantity {
            Quantity::Remainder(sum) => {
                self.examined.sums[sum].relation != Relation::Guess
                    && (1.0..=self.examined.limit()).contains(&self.values[*at])
            }
            other => is_given(other),
        };
        let mut targets = Vec::from_iter(all().filter(is_target).map(|(at, _)| at));
        // The least needs the most cover, which then serves the rest.
        targets.sort_by(|a, b| self.values[*a].total_cmp(&self.values[*b]));
        if !self.network.is_solvable(targets.len()) {
            return None;
        }
        let (mut hidden, mut changes) = (given.clone(), Vec::new());
        for target in &targets {
            changes.push(self.change(*target, &hidden, true)?);
            hidden.extend(changes.last().into_iter().flatten());
        }
        let mut cover = Vec::from_iter(hidden.difference(&given).copied());
        cover.sort_by(|a, b| self.values[*b].total_cmp(&self.values[*a]));
        for spare in cover {
            hidden.remove(&spare);
            let relying = (0..targets.len()).filter(|at| changes[*at].contains(&spare));
            let others = relying.map(|at| Some((at, self.change(targets[at], &hidden, false)?)));
            match others.collect::<Option<Vec<_>>>() {
                Some(others) => others.into_iter().for_each(|(at, change)| changes[at] = change),
                None => drop(hidden.insert(spare)),
            }
        }
        Some(hidden)
    }

    /// The cells and totals that move when `target` is lifted.
    fn change(
        &self,
        target: usize,
        hidden: &BTreeSet<usize>,
        may_hide_more: bool,
    ) -> Option<Vec<usize>> {
        let (examined, limit) = (self.examined, self.examined.limit());
        let bounds = |(at, quantity): (usize, &Quantity)| {
            let centre = self.values[at];
            let is_hidden = hidden.contains(&at);
            let (least, cost) = match *quantity {
                // A sum that comes out even is known to.
                Quantity::Remainder(sum)
                    if centre == 0.0
                        && matches!(
                            examined.sums[sum].relation,
                            Relation::Partition | Relation::Guess
                        ) =>
                {
                    (None, 0.0)
                }
                Quantity::Remainder(_) => (Some(0.0), 0.0),
                _ if is_hidden => (Some(centre.min(1.0)), 0.001),
                _ if !may_hide_more || centre == 0.0 => (None, 0.0),
                // Of two cells the larger says more, and a total or a last step more than either.
                Quantity::Cell(place) => {
                    let is_total = examined.sums.iter().any(|sum| match sum.relation {
                        Relation::Step => {
                            sum.parts == [place] && place.0 + 1 == examined.reading.table.height()
                        }
                        _ => sum.total == Total::Cell(place),
                    });
                    (Some(1.0), 1.0 + centre.ln() / 100.0 + if is_total { 0.3 } else { 0.0 })
                }
                Quantity::Implied(at) => (Some(1.0), 0.5 * examined.implied[at].1.len() as f64),
            };
            match least {
                // One that is hidden for another reason must not be worked out either.
                _ if at == target => Bounds {
                    least: (limit + 1.0).max(centre + 1.0),
                    most: f64::INFINITY,
                    centre,
                    cost,
                },
                Some(least) => Bounds { least, most: f64::INFINITY, centre, cost },
                None => Bounds { least: centre, most: centre, centre, cost },
            }
        };
        let mut bounds = Vec::from_iter(self.network.quantities.iter().enumerate().map(bounds));
        let solved = self.network.solve(&bounds).or_else(|| {
            let centre = self.values[target];
            (bounds[target].least, bounds[target].most) = (limit + 1.0, centre - 1.0);
            self.network.solve(&bounds)
        })?;
        let has_moved = |at: &usize| {
            (solved[*at] - self.values[*at]).abs() > 1e-6
                && !matches!(self.network.quantities[*at], Quantity::Remainder(_))
        };
        Some((0..solved.len()).filter(has_moved).collect())
    }
}
