//! Whether a statement itself shows how many participants are behind each row of its result.
//!
//! Rows are not people: a hundred measurements, or their mean, can all be one participant's.

use heartwood_protocol::database::Nature;
use sqlparser::ast::{
    BinaryOperator, DuplicateTreatment, Expr, Function, FunctionArguments, InTarget, Join,
    JoinConstraint, JoinOperator, Select, SelectItem,
};

use super::{Relation, Scope, arguments, function_name, has, is_aggregate, literal, path};

impl Relation {
    pub(super) fn has_people(&self) -> bool {
        self.columns.iter().any(|(_, it)| it.nature == Nature::People)
    }

    /// As it is where its count of participants does not go with it.
    pub(super) fn lose_people(&mut self) {
        self.columns.iter_mut().for_each(|(_, it)| it.nature = it.nature.uncounted());
    }
}

impl Scope<'_> {
    /// What a relation says of its groups holds only beside its own count of them.
    pub(super) fn lose_unselected_people(&mut self, select: &Select) {
        let source = self.reader.source;
        for (name, relation) in &mut self.from {
            let is_people = |column: &str| {
                relation.columns.iter().any(|it| it.0 == column && it.1.nature == Nature::People)
            };
            let selects_it = |item: &SelectItem| match item {
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                    match path(expr) {
                        Some([column]) => is_people(&source.local(column)),
                        Some([.., table, column]) => {
                            source.local(table) == *name && is_people(&source.local(column))
                        }
                        _ => false,
                    }
                }
                _ => true,
            };
            if !select.projection.iter().any(selects_it) {
                relation.lose_people();
            }
        }
    }

    fn is_person(&self, expr: &Expr) -> bool {
        path(expr).is_some_and(|path| self.column(path).is_personal)
    }

    /// Whether its tables of participants are joined by participant, so that a row is about one.
    pub(super) fn is_one_population(&self, select: &Select) -> bool {
        let joins = select.from.iter().flat_map(|it| &it.joins);
        let links = joins.filter(|it| self.links(it)).count()
            + select.selection.as_ref().map_or(0, |it| self.equalities(it));
        self.from.iter().filter(|(_, it)| !it.is_list).count() <= links + 1
    }

    fn links(&self, join: &Join) -> bool {
        use JoinOperator as J;
        let (J::Join(on)
        | J::Inner(on)
        | J::Left(on)
        | J::LeftOuter(on)
        | J::Right(on)
        | J::RightOuter(on)
        | J::FullOuter(on)) = &join.join_operator
        else {
            return false;
        };
        match on {
            JoinConstraint::On(condition) => self.equalities(condition) > 0,
            JoinConstraint::Using(names) => {
                let mut names = names.iter().filter_map(|it| it.0.last()?.as_ident());
                names.any(|name| self.column(std::slice::from_ref(name)).is_personal)
            }
            _ => false,
        }
    }

    /// How many pairs of participants' columns it holds equal.
    fn equalities(&self, condition: &Expr) -> usize {
        match condition {
            Expr::Nested(inner) => self.equalities(inner),
            Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
                self.equalities(left) + self.equalities(right)
            }
            Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => {
                usize::from(self.is_person(left) && self.is_person(right) && left != right)
            }
            _ => 0,
        }
    }

    /// Whether the condition names participants.
    pub(super) fn singles_out(&self, condition: &Expr) -> bool {
        let is_one = |it: &Expr| literal(it).is_some() || matches!(it, Expr::Subquery(_));
        has(condition, |it| match it {
            Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => {
                self.is_person(left) && is_one(right) || is_one(left) && self.is_person(right)
            }
            Expr::In { expr, target: InTarget::List(_), negated: false, .. } => {
                self.is_person(expr)
            }
            _ => false,
        })
    }

    /// Whether it counts the participants in a whole group.
    pub(super) fn counts_people(&self, expr: &Expr) -> bool {
        let Expr::Function(function @ Function { filter: None, .. }) = expr else { return false };
        let FunctionArguments::List(list) = &function.args else { return false };
        let is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        let counted = match arguments(function).next() {
            Some(it) if is_distinct => self.is_person(it),
            argument => {
                argument.is_none_or(|it| self.is_person(it) || literal(it).is_some())
                    && self.from.iter().all(|(_, it)| it.is_surely_one_each)
                    && !self.from.is_empty()
            }
        };
        counted && is_aggregate(expr) && function_name(&function.name) == "count"
    }

    /// Whether an aggregate takes the values of only some rows of its group.
    pub(super) fn is_of_some(&self, function: &Function) -> bool {
        let chooses = |it: &Expr| match it {
            Expr::Function(it) => ["if", "nullif"].contains(&&*function_name(&it.name)),
            other => matches!(other, Expr::Case { .. }) || is_test(other),
        };
        // A share of all the rows is made of ones and zeros.
        let is_indicator = |it: &Expr| {
            let value = self.value(it);
            value.origin.is_none() && value.literals.len() > 1
        };
        function.filter.is_some()
            || arguments(function).any(|it| has(it, chooses) && !is_indicator(it))
    }
}

/// Whether it is true or false.
pub(super) fn is_test(expr: &Expr) -> bool {
    use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
    match expr {
        Expr::Nested(inner) => is_test(inner),
        Expr::BinaryOp { op, .. } => matches!(op, And | Or | Eq | NotEq | Gt | GtEq | Lt | LtEq),
        Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::In { .. }
        | Expr::Between { .. }
        | Expr::Exists { .. }
        | Expr::Like { .. }
        | Expr::ILike { .. } => true,
        _ => false,
    }
}
