//! A walk over a whole statement that lets through only what is known to be harmless.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Break, Continue};

use heartwood_protocol::database::Dialect;
use heartwood_protocol::is_in;
use sqlparser::ast::{
    AccessExpr, BinaryOperator, DataType, Expr, InTarget, ObjectName, Query, Select, SetExpr,
    Statement, TableFactor, Value, ValueWithSpan, Visit, Visitor,
};

use super::{Source, function_name, harmless};

pub(super) const ONLY_SELECT: &str = "only one SELECT can be run, with no script, write or export";

struct Walk<'a> {
    source: Source<'a>,
    found: BTreeSet<usize>,
    /// One for each query that the walk is in.
    scopes: Vec<Scope>,
}

/// What a `WITH` names. Each part sees those before it.
struct Scope {
    parts: Vec<(String, *const Query)>,
    visible: usize,
}

/// The source's tables that it reads.
pub(super) fn tables(query: &Query, source: Source) -> Result<BTreeSet<usize>, String> {
    let mut walk = Walk { source, found: BTreeSet::new(), scopes: Vec::new() };
    query.visit(&mut walk).break_value().map_or(Ok(walk.found), Err)
}

fn require(is_known: bool, what: &dyn std::fmt::Display) -> ControlFlow<String> {
    match is_known {
        true => Continue(()),
        false => Break(format!(
            "`{:.100}` is not known to be harmless, so it cannot be run",
            what.to_string()
        )),
    }
}

fn require_type(data_type: &DataType) -> ControlFlow<String> {
    require(harmless::is_type(&data_type.to_string()), data_type)
}

fn only_reads(body: &SetExpr) -> bool {
    match body {
        SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) => true,
        SetExpr::SetOperation { left, right, .. } => only_reads(left) && only_reads(right),
        _ => false,
    }
}

fn is_built_in(operator: &BinaryOperator) -> bool {
    !matches!(operator, BinaryOperator::Custom(_) | BinaryOperator::PGCustomBinaryOperator(_))
}

impl Walk<'_> {
    fn name_table(&mut self, name: &ObjectName) -> ControlFlow<String> {
        let alone = name.0.first().and_then(|it| it.as_ident()).filter(|_| name.0.len() == 1);
        let mut named = self.scopes.iter().flat_map(|it| &it.parts[..it.visible]);
        if alone.is_some_and(|alone| named.any(|(part, _)| *part == self.source.local(alone))) {
            return Continue(());
        }
        let Some(table) = self.source.table(name) else {
            return Break(format!(
                "`{:.200}` is no table of this source, and no other can be read; give a table's name alone, as the source lists it, and in PostgreSQL in double quotes if it has capitals",
                name.to_string()
            ));
        };
        self.found.insert(table);
        Continue(())
    }
}

impl Visitor for Walk<'_> {
    type Break = String;

    fn pre_visit_statement(&mut self, _: &Statement) -> ControlFlow<String> {
        Break(ONLY_SELECT.to_owned())
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<String> {
        let Query {
            with, body, locks, for_clause, settings, format_clause, pipe_operators, ..
        } = query;
        if !only_reads(body) || !locks.is_empty() {
            return Break(ONLY_SELECT.to_owned());
        }
        require(pipe_operators.is_empty(), &"|>")?;
        require(for_clause.is_none() && settings.is_none() && format_clause.is_none(), query)?;
        let parts = with.iter().flat_map(|with| &with.cte_tables);
        let parts = Vec::from_iter(
            parts.map(|it| (self.source.local(&it.alias.name), &raw const *it.query)),
        );
        let visible = if with.as_ref().is_some_and(|it| it.recursive) { parts.len() } else { 0 };
        self.scopes.push(Scope { parts, visible });
        Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<String> {
        self.scopes.pop();
        if let Some(Scope { parts, visible }) = self.scopes.last_mut() {
            *visible +=
                usize::from(parts.get(*visible).is_some_and(|(_, it)| std::ptr::eq(*it, query)));
        }
        Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<String> {
        match select.into {
            None => require(select.lateral_views.is_empty(), select),
            Some(_) => Break(ONLY_SELECT.to_owned()),
        }
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<String> {
        match factor {
            TableFactor::Table { name, args: None, version: None, .. } => self.name_table(name),
            TableFactor::Table { name, args: Some(_), .. } | TableFactor::Function { name, .. } => {
                require(is_in(harmless::TABLES, &function_name(name)), name)
            }
            TableFactor::Derived { .. }
            | TableFactor::UNNEST { .. }
            | TableFactor::NestedJoin { .. }
            | TableFactor::Pivot { .. }
            | TableFactor::Unpivot { .. } => Continue(()),
            other => require(false, other),
        }
    }

    fn pre_visit_value(&mut self, value: &ValueWithSpan) -> ControlFlow<String> {
        require(!matches!(value.value, Value::Placeholder(_)), value)
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<String> {
        use Expr as E;
        match expr {
            E::Function(function) => {
                require(harmless::is_function(&function_name(&function.name)), &function.name)
            }
            E::Cast { data_type, .. } => require_type(data_type),
            E::TypedString(typed) => require_type(&typed.data_type),
            E::BinaryOp { op, .. }
            | E::AnyOp { compare_op: op, .. }
            | E::AllOp { compare_op: op, .. } => require(is_built_in(op), op),
            E::In { target, .. } => require(!matches!(target, InTarget::Table { .. }), expr),
            // PostgreSQL reads `(x).f` as `f(x)`, and BigQuery `(x).f()`.
            E::CompoundFieldAccess { access_chain, .. } => {
                let has_fields = self.source.address.dialect() == Dialect::BigQuery;
                let mut steps = access_chain.iter().enumerate();
                let is_plain = steps.all(|(at, step)| match step {
                    AccessExpr::Dot(name) => {
                        matches!(name, E::Identifier(_))
                            && (has_fields || at == 0 && access_chain.len() > 1)
                    }
                    AccessExpr::Subscript(_) => true,
                });
                require(is_plain, expr)
            }
            E::Identifier(_)
            | E::CompoundIdentifier(_)
            | E::Value(_)
            | E::Nested(_)
            | E::Tuple(_)
            | E::IsFalse(_)
            | E::IsNotFalse(_)
            | E::IsTrue(_)
            | E::IsNotTrue(_)
            | E::IsNull(_)
            | E::IsNotNull(_)
            | E::IsUnknown(_)
            | E::IsNotUnknown(_)
            | E::IsDistinctFrom(..)
            | E::IsNotDistinctFrom(..)
            | E::Between { .. }
            | E::Like { .. }
            | E::ILike { .. }
            | E::SimilarTo { .. }
            | E::UnaryOp { .. }
            | E::AtTimeZone { .. }
            | E::Extract { .. }
            | E::Ceil { .. }
            | E::Floor { .. }
            | E::Position { .. }
            | E::Substring { .. }
            | E::Trim { .. }
            | E::Overlay { .. }
            | E::Collate { .. }
            | E::Case { .. }
            | E::Exists { .. }
            | E::Subquery(_)
            | E::GroupingSets(_)
            | E::Cube(_)
            | E::Rollup(_)
            | E::Struct { .. }
            | E::Named { .. }
            | E::Array(_)
            | E::Interval(_)
            | E::Wildcard(_)
            | E::QualifiedWildcard(..) => Continue(()),
            other => require(false, other),
        }
    }
}
