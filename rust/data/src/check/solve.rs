//! Linear equations in a table's hidden cells.

use std::collections::BTreeMap;

use super::derive::Place;

/// With more equations than this, only those that have a single unknown are solved.
const MOST_SUMS: usize = 500;

/// The terms add up to the constant.
#[derive(Default)]
pub(super) struct Equation {
    pub terms: BTreeMap<Place, f64>,
    pub constant: f64,
}

/// The unknowns that have only one possible value, by Gauss-Jordan elimination.
pub(super) fn solve(mut equations: Vec<Equation>) -> Vec<(Place, f64)> {
    let pivots = if equations.len() <= MOST_SUMS { equations.len() } else { 0 };
    for at in 0..pivots {
        let own = std::mem::take(&mut equations[at]);
        if let Some((pivot, weight)) = own.terms.first_key_value() {
            for other in &mut equations {
                let Some(factor) = other.terms.get(pivot).map(|theirs| theirs / weight) else {
                    continue;
                };
                own.terms.iter().for_each(|(place, weight)| {
                    *other.terms.entry(*place).or_default() -= factor * weight
                });
                other.terms.retain(|_, weight| weight.abs() > 1e-9);
                other.constant -= factor * own.constant;
            }
        }
        equations[at] = own;
    }
    let single = equations.iter().filter(|equation| equation.terms.len() == 1);
    single
        .filter_map(|equation| {
            equation
                .terms
                .first_key_value()
                .map(|(place, weight)| (*place, equation.constant / weight))
        })
        .collect()
}
