//! What a table's sums say of the counts that it hides, as a linear program.

use foldhash::HashMap;
use heartwood_protocol::checks::ConcernKind;
use microlp::{ComparisonOp, OptimizationDirection, Problem};

use super::{Examination, Relation, Sum, Total};
use crate::check::cell::Cell;
use crate::check::table::Place;

/// Quantities that are tied to each other, times those that are solved for. It takes about a second.
const MOST_WORK: usize = 400_000;
const MOST_GUESSES: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::check) enum Quantity {
    Cell(Place),
    /// It numbers one of [`Examination::implied`].
    Implied(usize),
    /// That of the sum with this number.
    Remainder(usize),
}

/// Quantities that are tied to each other by sums, and to no others.
#[derive(Default)]
pub(in crate::check) struct Network {
    pub quantities: Vec<Quantity>,
    /// Each quantity's number with its sign, and what they add up to.
    equations: Vec<(Vec<(usize, f64)>, f64)>,
}

/// What one quantity may be in a solution, and what each unit of it costs.
#[derive(Clone, Copy)]
pub(in crate::check) struct Bounds {
    pub least: f64,
    pub most: f64,
    /// Distance is measured from here.
    pub centre: f64,
    pub cost: f64,
}

impl Network {
    /// Whatever `fixed` has a value for is a constant.
    pub(in crate::check) fn all_in(
        sums: &[Sum],
        fixed: impl Fn(Quantity) -> Option<f64>,
    ) -> Vec<Self> {
        let equation = |(at, sum): (usize, &Sum)| {
            let (total, mut constant) = match sum.total {
                Total::Cell(place) => (Some(Quantity::Cell(place)), 0.0),
                Total::Implied(at) => (Some(Quantity::Implied(at)), 0.0),
                Total::Stated(count) => (None, count as f64),
            };
            let parts = sum.parts.iter().map(|part| (Quantity::Cell(*part), 1.0));
            let mut terms = Vec::from_iter(parts.chain(total.map(|total| (total, -1.0))));
            terms.retain(|(it, sign)| {
                fixed(*it).inspect(|value| constant -= sign * value).is_none()
            });
            (!terms.is_empty())
                .then(|| ([terms, vec![(Quantity::Remainder(at), 1.0)]].concat(), constant))
        };
        let mut equations = Vec::from_iter(sums.iter().enumerate().filter_map(equation).map(Some));
        let mut uses = HashMap::<_, Vec<_>>::default();
        for (at, (terms, _)) in equations.iter().flatten().enumerate() {
            terms.iter().for_each(|(quantity, _)| uses.entry(*quantity).or_default().push(at));
        }
        let mut networks = Vec::new();
        for first in 0..equations.len() {
            let (mut network, mut numbers, mut waiting) =
                (Self::default(), HashMap::default(), vec![first]);
            while let Some(at) = waiting.pop() {
                let Some((terms, constant)) = equations[at].take() else { continue };
                let mut number = |quantity| {
                    *numbers.entry(quantity).or_insert_with(|| {
                        waiting.extend(&uses[&quantity]);
                        network.quantities.push(quantity);
                        network.quantities.len() - 1
                    })
                };
                let terms =
                    terms.into_iter().map(|(quantity, sign)| (number(quantity), sign)).collect();
                network.equations.push((terms, constant));
            }
            networks.extend((!network.equations.is_empty()).then_some(network));
        }
        networks
    }

    pub(in crate::check) fn is_solvable(&self, targets: usize) -> bool {
        self.quantities.len() * targets <= MOST_WORK
    }

    /// The values within their bounds that cost least. `None` if there are none.
    pub(in crate::check) fn solve(&self, bounds: &[Bounds]) -> Option<Vec<f64>> {
        let mut problem = Problem::new(OptimizationDirection::Minimize);
        // Each quantity is its centre, plus a rise, less a fall.
        let mut moves = Vec::new();
        for Bounds { least, most, centre, cost } in bounds.iter().copied() {
            if least > most {
                return None;
            }
            let mut room =
                |from: f64, to: f64| (to > 0.0).then(|| problem.add_var(cost, (from.max(0.0), to)));
            moves.push([
                (room(least - centre, most - centre), 1.0),
                (room(centre - most, centre - least), -1.0),
            ]);
        }
        for (terms, constant) in &self.equations {
            let left =
                constant - terms.iter().map(|(at, sign)| sign * bounds[*at].centre).sum::<f64>();
            let moved = terms
                .iter()
                .flat_map(|(at, sign)| moves[*at].map(|(it, way)| Some((it?, way * sign))));
            let moved = Vec::from_iter(moved.flatten());
            match moved.is_empty() {
                true if left.abs() > 1e-6 => return None,
                true => {}
                false => _ = problem.add_constraint(moved, ComparisonOp::Eq, left),
            }
        }
        let solution = problem.solve().ok()?.into_solution().ok()?;
        let value = |(moves, bounds): (&[(Option<_>, f64); 2], &Bounds)| {
            bounds.centre
                + moves
                    .iter()
                    .filter_map(|(it, way)| Some(solution.var_value((*it)?) * way))
                    .sum::<f64>()
        };
        Some(moves.iter().zip(bounds).map(value).collect())
    }
}

impl Examination<'_> {
    /// The networks of hidden counts, each with what a reader can assume of them and one way to fill
    /// them in. That is `None` if the sums contradict each other.
    pub(in crate::check) fn hidden_networks(
        &self,
    ) -> impl Iterator<Item = (Network, Vec<Bounds>, Option<Vec<f64>>)> {
        let fixed = |quantity| match quantity {
            Quantity::Cell(place) => self.total(Total::Cell(place)),
            Quantity::Implied(at) => self.total(Total::Implied(at)),
            Quantity::Remainder(_) => None,
        };
        Network::all_in(&self.sums, fixed).into_iter().map(|network| {
            let assume = |is_exhaustive: bool| {
                let bounds = |quantity: &Quantity| {
                    let (least, most) = match *quantity {
                        Quantity::Cell(place) => match self.reading.cell(place) {
                            Cell::Hidden { most: Some(most), .. } => (0.0, most as f64),
                            // Zeros are shown, so what is marked is at least 1.
                            Cell::Hidden { .. } if is_exhaustive && !self.is_small(0.0) => {
                                (1.0, f64::INFINITY)
                            }
                            _ => (0.0, f64::INFINITY),
                        },
                        Quantity::Remainder(at)
                            if is_exhaustive && self.sums[at].relation == Relation::Partition =>
                        {
                            (0.0, 0.0)
                        }
                        _ => (0.0, f64::INFINITY),
                    };
                    Bounds { least, most, centre: least, cost: 0.0 }
                };
                let bounds = Vec::from_iter(network.quantities.iter().map(bounds));
                let filled = network.solve(&bounds);
                (bounds, filled)
            };
            let (bounds, filled) =
                Some(assume(true)).filter(|it| it.1.is_some()).unwrap_or_else(|| assume(false));
            (network, bounds, filled)
        })
    }

    /// A guess that contradicts the other sums was wrong. The later ones have the better grounds.
    fn drop_wrong_guesses(&mut self) {
        let holds = |it: &Self| it.hidden_networks().all(|(.., filled)| filled.is_some());
        let is_guess = |sum: &Sum| sum.relation == Relation::Guess;
        if !(1..=MOST_GUESSES).contains(&self.sums.iter().filter(|it| is_guess(it)).count())
            || holds(self)
        {
            return;
        }
        let guesses = Vec::from_iter(self.sums.extract_if(.., |sum| is_guess(sum)));
        for guess in guesses.into_iter().rev() {
            self.sums.push(guess);
            if !holds(self) {
                self.sums.pop();
            }
        }
    }

    pub(super) fn check_hidden(&mut self) {
        self.drop_wrong_guesses();
        let (mut found, mut doubts) = (Vec::new(), Vec::new());
        for (network, bounds, filled) in self.hidden_networks() {
            let place = |quantity: Quantity| match quantity {
                Quantity::Cell(place) => Some(place),
                Quantity::Remainder(at) if self.sums[at].relation == Relation::Step => {
                    Some(self.sums[at].parts[0])
                }
                _ => None,
            };
            let targets = Vec::from_iter(
                network
                    .quantities
                    .iter()
                    .enumerate()
                    .filter_map(|(at, it)| Some((at, place(*it)?))),
            );
            let (Some(mut greatest), true) = (filled, network.is_solvable(targets.len())) else {
                doubts.extend(targets.first().map(|it| it.1));
                continue;
            };
            for (at, place) in targets {
                let mut reaches = |least: f64, most: f64| {
                    let mut bounds = bounds.clone();
                    (bounds[at].least, bounds[at].most) =
                        (least.max(bounds[at].least), most.min(bounds[at].most));
                    let solved =
                        (greatest[at] < least || most.is_finite()).then(|| network.solve(&bounds));
                    let Some(solved) = solved else { return true };
                    solved
                        .iter()
                        .flatten()
                        .zip(&mut greatest)
                        .for_each(|(value, it)| *it = it.max(*value));
                    solved.is_some()
                };
                // One that is marked as small may be narrowed no further.
                let wanted = bounds[at].most.min(self.limit() + 1.0);
                let is_free = reaches(wanted, f64::INFINITY)
                    && (bounds[at].most.is_infinite() || reaches(0.0, wanted - 1.0));
                if !is_free && (reaches(1.0, f64::INFINITY) || self.is_small(0.0)) {
                    found.push((place, matches!(network.quantities[at], Quantity::Cell(_))));
                }
            }
        }
        found.sort_unstable();
        for (place, is_cell) in found {
            match is_cell {
                _ if self
                    .flags
                    .iter()
                    .take(500)
                    .any(|it| it.kind.is_some() && it.place.is_some_and(|it| it.0 == place.0)) => {}
                true => self.flag(ConcernKind::Derivable, place, || {
                    "is hidden, but the rest of the table shows it to be small".to_owned()
                }),
                false => self.flag(ConcernKind::Difference, place, || {
                    "is next to a hidden step that the others show to be small".to_owned()
                }),
            }
        }
        doubts.into_iter().for_each(|place| {
            self.doubt(
                place,
                "is hidden, and whether the sums give it away could not be worked out",
            )
        });
    }
}
