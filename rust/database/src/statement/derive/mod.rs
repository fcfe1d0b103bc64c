//! Where each column of a result comes from, and whether it is one row's value or many rows'.
//!
//! The stand-in is made from this, and the checks lean on it. What is not understood is a row's own.

mod people;

use std::collections::HashMap;
use std::ops::ControlFlow;

use heartwood_protocol::database::{Derivation, Nature};
use heartwood_protocol::is_in;
use sqlparser::ast::{
    BinaryOperator, Distinct, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
    GroupByExpr, Ident, InTarget, Query, Select, SelectItem, SetExpr, TableAlias, TableFactor,
    TableWithJoins, Value, visit_expressions,
};

use super::{Source, function_name, harmless};

const MOST_LITERALS: usize = 50;
/// Each `*` can double them.
const MOST_COLUMNS: usize = 10_000;

#[derive(Clone, Default)]
pub(super) struct Relation {
    pub columns: Vec<(String, Derivation)>,
    pub is_one_each: bool,
    /// It does not merely seem so.
    is_surely_one_each: bool,
    pub is_one_row: bool,
    /// Joining it adds no rows, as far as is known.
    is_list: bool,
}

/// Relations, by the names that they have there. The latest counts.
type Named = Vec<(String, Relation)>;

#[derive(Clone, Copy)]
struct Reader<'a> {
    source: Source<'a>,
    parts: &'a Named,
}

/// The `FROM` of one `SELECT`.
struct Scope<'a> {
    reader: Reader<'a>,
    from: Named,
}

pub(super) fn result(query: &Query, source: Source) -> Relation {
    let mut result = Reader { source, parts: &Vec::new() }.query(query);
    let sought = sought(query, source);
    for (_, column) in &mut result.columns {
        let name = column.origin.map(|(table, at)| &source.tables[table].fields[at].name);
        let codes = name.and_then(|name| sought.get(&name.to_lowercase()));
        column.literals.extend(codes.into_iter().flatten().cloned());
        column.literals.truncate(MOST_LITERALS);
    }
    result
}

/// The values that columns are compared with, by the columns' names.
fn sought(query: &Query, source: Source) -> HashMap<String, Vec<String>> {
    let mut found = HashMap::<_, Vec<_>>::new();
    let _ = visit_expressions(query, |expr| {
        let compared = match expr {
            Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => {
                Some((left, std::slice::from_ref(&**right)))
            }
            Expr::In { expr, target: InTarget::List(list), negated: false, .. } => {
                Some((expr, &**list))
            }
            _ => None,
        };
        if let Some((Some([.., name]), values)) = compared.map(|(it, values)| (path(it), values)) {
            let values = values.iter().filter_map(literal).take(MOST_LITERALS);
            found.entry(source.local(name).to_lowercase()).or_default().extend(values);
        }
        ControlFlow::<()>::Continue(())
    });
    found
}

fn path(expr: &Expr) -> Option<&[Ident]> {
    match expr {
        Expr::Identifier(name) => Some(std::slice::from_ref(name)),
        Expr::CompoundIdentifier(names) => Some(names),
        _ => None,
    }
}

fn literal(expr: &Expr) -> Option<String> {
    let Expr::Value(value) = expr else { return None };
    match &value.value {
        Value::Number(..) | Value::Boolean(_) => Some(value.to_string().to_lowercase()),
        other => other.clone().into_string(),
    }
}

fn arguments(function: &Function) -> impl Iterator<Item = &Expr> {
    let list = if let FunctionArguments::List(list) = &function.args { &*list.args } else { &[] };
    list.iter().filter_map(|it| {
        if let FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) = it { Some(expr) } else { None }
    })
}

fn has(expr: &Expr, is_it: impl Fn(&Expr) -> bool) -> bool {
    let stop =
        |it: &Expr| if is_it(it) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    visit_expressions(expr, stop).is_break()
}

fn is_aggregate(expr: &Expr) -> bool {
    matches!(expr, Expr::Function(it) if it.over.is_none() && harmless::is_aggregate(&function_name(&it.name)))
}

fn makes_rows(expr: &Expr) -> bool {
    has(
        expr,
        |it| matches!(it, Expr::Function(it) if is_in(harmless::TABLES, &function_name(&it.name))),
    )
}

/// A median or a quartile, as against a percentile near either end.
fn is_middle(function: &Function) -> bool {
    let share = arguments(function).next().and_then(literal).and_then(|it| it.parse::<f64>().ok());
    function_name(&function.name).starts_with("percentile_")
        && share.is_some_and(|it| (0.25..=0.75).contains(&it))
}

/// A value that is one or the other.
fn either(mut first: Derivation, other: Derivation) -> Derivation {
    first.literals.extend(other.literals);
    first.literals.truncate(MOST_LITERALS);
    Derivation {
        nature: match first.nature.max(other.nature) {
            Nature::People if first.nature != other.nature => Nature::Count,
            nature => nature,
        },
        origin: first.origin.or(other.origin),
        is_personal: first.is_personal || other.is_personal,
        ..first
    }
}

/// A value that is computed from these.
fn computed(parts: impl Iterator<Item = Derivation>) -> Derivation {
    let Derivation { nature, is_personal, .. } = parts.reduce(either).unwrap_or_default();
    let nature = if nature.is_count() { Nature::Estimate } else { nature };
    Derivation { nature, is_personal, ..Derivation::default() }
}

impl Relation {
    fn named(mut self, alias: &TableAlias, source: Source) -> (String, Self) {
        self.columns
            .iter_mut()
            .zip(&alias.columns)
            .for_each(|(own, it)| own.0 = source.local(&it.name));
        (source.local(&alias.name), self)
    }

    fn with_rows(mut self, other: Self) -> Self {
        let is_alike = self.columns.len() == other.columns.len();
        for ((_, own), (_, theirs)) in self.columns.iter_mut().zip(other.columns) {
            *own = either(std::mem::take(own), theirs);
        }
        Self { columns: if is_alike { self.columns } else { Vec::new() }, ..Self::default() }
            .settled()
    }

    fn settled(mut self) -> Self {
        if !self.has_people() {
            self.lose_people();
        }
        self
    }
}

impl Reader<'_> {
    fn query(self, query: &Query) -> Relation {
        let Some(with) = &query.with else { return self.body(&query.body) };
        let mut parts = self.parts.clone();
        // A part that refers to itself is not understood there.
        let recursive = with.cte_tables.iter().filter(|_| with.recursive);
        parts.extend(recursive.map(|it| Relation::default().named(&it.alias, self.source)));
        for part in &with.cte_tables {
            let relation = Reader { parts: &parts, ..self }.query(&part.query);
            parts.push(relation.named(&part.alias, self.source));
        }
        Reader { parts: &parts, ..self }.body(&query.body)
    }

    fn body(self, body: &SetExpr) -> Relation {
        match body {
            SetExpr::Select(select) => {
                let mut scope = Scope { reader: self, from: Vec::new() };
                select.from.iter().for_each(|it| scope.add(it));
                scope.lose_unselected_people(select);
                scope.select(select).settled()
            }
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { left, right, .. } => {
                self.body(left).with_rows(self.body(right))
            }
            SetExpr::Values(values) => {
                let scope = Scope { reader: self, from: Vec::new() };
                let rows = values.rows.iter().map(|row| Relation {
                    columns: row.iter().map(|it| (String::new(), scope.value(it))).collect(),
                    ..Relation::default()
                });
                Relation { is_list: true, ..rows.reduce(Relation::with_rows).unwrap_or_default() }
            }
            _ => Relation::default(),
        }
    }

    fn table(self, number: usize) -> Relation {
        let table = &self.source.tables[number];
        let nature = if table.is_reference { Nature::Public } else { Nature::Row };
        let columns = table.fields.iter().enumerate().map(|(at, field)| {
            let (origin, is_personal) = (Some((number, at)), table.participant == Some(at));
            let name = self.source.local(&Ident::with_quote('"', &field.name));
            (name, Derivation { nature, origin, is_personal, literals: Vec::new() })
        });
        let (is_one_each, is_list) = (table.is_one_each, table.participant.is_none());
        Relation {
            columns: columns.collect(),
            is_one_each,
            is_surely_one_each: is_one_each,
            is_list,
            is_one_row: false,
        }
    }
}

impl Scope<'_> {
    fn add(&mut self, TableWithJoins { relation, joins }: &TableWithJoins) {
        let (reader, source) = (self.reader, self.reader.source);
        for factor in [relation].into_iter().chain(joins.iter().map(|it| &it.relation)) {
            let (name, relation, alias) = match factor {
                TableFactor::Table { name, alias, args: None, .. } => {
                    let own = name.0.last().and_then(|it| it.as_ident()).map(|it| source.local(it));
                    let part = reader
                        .parts
                        .iter()
                        .rfind(|it| name.0.len() == 1 && Some(&it.0) == own.as_ref());
                    let relation = part
                        .map(|it| it.1.clone())
                        .or_else(|| Some(reader.table(source.table(name)?)));
                    (own, relation, alias.as_ref())
                }
                TableFactor::Derived { subquery, alias, .. } => {
                    (None, Some(reader.query(subquery)), alias.as_ref())
                }
                TableFactor::NestedJoin { table_with_joins, alias: None } => {
                    self.add(table_with_joins);
                    continue;
                }
                _ => (None, None, None),
            };
            let relation = relation.unwrap_or_default();
            self.from.push(match alias {
                Some(alias) => relation.named(alias, source),
                None => (name.unwrap_or_default(), relation),
            });
        }
    }

    fn select(&self, select: &Select) -> Relation {
        let source = self.reader.source;
        let (keys, is_grouped) = match &select.group_by {
            GroupByExpr::Expressions(keys, _) => (&**keys, !keys.is_empty()),
            GroupByExpr::All(_) => (&[][..], true),
        };
        // Each with its expression, unless a `*` gave it.
        let mut items = Vec::<(String, Derivation, Option<&Expr>)>::new();
        for item in &select.projection {
            let (expr, name) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, path(expr).and_then(<[_]>::last)),
                SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias)),
                starred => {
                    items.extend(
                        self.starred(starred).take(MOST_COLUMNS.saturating_sub(items.len())),
                    );
                    continue;
                }
            };
            items.push((
                name.map(|it| source.local(it)).unwrap_or_default(),
                self.value(expr),
                Some(expr),
            ));
        }
        let exprs = || {
            select.projection.iter().filter_map(|it| match it {
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                    Some(expr)
                }
                _ => None,
            })
        };
        let has_subquery = |it: &Expr| has(it, |it| matches!(it, Expr::Subquery(_)));
        let is_aggregated =
            is_grouped || exprs().any(|it| has(it, is_aggregate) && !has_subquery(it));
        let is_by_person = is_aggregated
            && (keys
                .iter()
                .any(|it| has(it, |it| path(it).is_some() && self.value(it).is_personal))
                || items.iter().any(|(_, it, expr)| {
                    it.is_personal && !expr.is_some_and(|it| has(it, is_aggregate))
                }));
        let is_one_population = self.is_one_population(select);
        let is_singled_out = select.selection.as_ref().is_some_and(|it| self.singles_out(it));
        let is_key = |expr: &Option<&Expr>| {
            !expr.is_some_and(|it| has(it, is_aggregate) || has_subquery(it))
        };
        let relations = || self.from.iter().map(|(_, it)| it);
        // A row of the result stands for a row of each of these, whatever is selected of it.
        let has_rows = !is_aggregated
            && relations().any(|it| {
                it.columns.is_empty() || it.columns.iter().any(|it| it.1.nature == Nature::Row)
            });
        for (_, column, expr) in &mut items {
            let is_key = is_key(expr);
            column.nature = match column.nature {
                _ if is_by_person || has_rows || is_singled_out => Nature::Row,
                _ if is_one_population && expr.is_some_and(|it| self.counts_people(it)) => {
                    Nature::People
                }
                Nature::Constant | Nature::Public => column.nature,
                Nature::Extreme if is_aggregated && is_key => Nature::Group,
                _ if is_aggregated && is_key => Nature::CountedGroup,
                // It is added up, or one is picked.
                Nature::People if is_aggregated => Nature::Count,
                Nature::Row if is_aggregated => Nature::Extreme,
                other => other,
            };
        }
        let picks_one = select.qualify.is_some()
            || matches!(select.distinct, Some(Distinct::On(_)))
            || select.distinct.is_some() && items.len() == 1
            || exprs().any(|it| matches!(it, Expr::Function(it) if is_in(harmless::RANKS, &function_name(&it.name))));
        Relation {
            is_one_each: is_by_person
                || picks_one
                || relations().all(|it| it.is_one_each || it.is_list),
            is_surely_one_each: match () {
                () if is_aggregated => {
                    is_by_person
                        && keys.len() == 1
                        && !matches!(
                            keys[0],
                            Expr::Tuple(_)
                                | Expr::Rollup(_)
                                | Expr::Cube(_)
                                | Expr::GroupingSets(_)
                        )
                }
                () if matches!(select.distinct, Some(Distinct::Distinct))
                    && matches!(&items[..], [(_, it, _)] if it.is_personal) =>
                {
                    true
                }
                () => {
                    is_one_population
                        && !self.from.is_empty()
                        && relations().all(|it| it.is_surely_one_each)
                        && !exprs().any(makes_rows)
                }
            },
            is_one_row: !is_grouped && (is_aggregated || relations().all(|it| it.is_one_row)),
            is_list: relations().all(|it| it.is_list),
            columns: items.into_iter().map(|(name, it, _)| (name, it)).collect(),
        }
    }

    /// BigQuery's `EXCEPT` leaves fewer, and then nothing is known of any.
    fn starred<'e>(
        &self,
        item: &SelectItem,
    ) -> impl Iterator<Item = (String, Derivation, Option<&'e Expr>)> {
        let spelled = item.to_string().to_lowercase().replace(['"', '`'], "");
        let is_meant = move |(name, _): &&(String, Relation)| {
            spelled == "*" || spelled.strip_suffix(".*") == Some(&name.to_lowercase())
        };
        let columns = self.from.iter().filter(is_meant).flat_map(|(_, it)| &it.columns);
        columns.map(|(name, it)| (name.clone(), it.clone(), None))
    }

    fn value(&self, expr: &Expr) -> Derivation {
        let of = |parts: &[&Expr]| computed(parts.iter().map(|it| self.value(it)));
        match expr {
            _ if let Some(path) = path(expr) => self.column(path),
            Expr::Value(_) | Expr::TypedString(_) | Expr::Interval(_)
                if !has(expr, |it| path(it).is_some() || matches!(it, Expr::Subquery(_))) =>
            {
                Derivation {
                    nature: Nature::Constant,
                    literals: Vec::from_iter(literal(expr)),
                    ..Derivation::default()
                }
            }
            Expr::Cast { expr: inner, .. } if people::is_test(inner) => Derivation {
                literals: vec!["0".to_owned(), "1".to_owned()],
                is_personal: false,
                ..of(&[inner])
            },
            Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => self.value(inner),
            Expr::Subquery(query) => {
                let mut inner = self.reader.query(query);
                inner.lose_people();
                let first = inner.columns.into_iter().next();
                first.map(|(_, it)| it).unwrap_or_default()
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                let tests =
                    operand.as_deref().into_iter().chain(conditions.iter().map(|it| &it.condition));
                let results = conditions.iter().map(|it| &it.result).chain(else_result.as_deref());
                let test = Derivation { is_personal: false, ..of(&Vec::from_iter(tests)) };
                results.map(|it| self.value(it)).fold(test, either)
            }
            Expr::BinaryOp { left, right, .. } => of(&[left, right]),
            Expr::UnaryOp { expr, .. } => of(&[expr]),
            Expr::Function(function) => self.call(function),
            _ => Derivation {
                is_personal: has(expr, |it| path(it).is_some_and(|it| self.column(it).is_personal))
                    && !matches!(
                        expr,
                        Expr::IsNull(_)
                            | Expr::IsNotNull(_)
                            | Expr::Exists { .. }
                            | Expr::In { .. }
                    ),
                ..Derivation::default()
            },
        }
    }

    fn call(&self, function: &Function) -> Derivation {
        let (name, parts) =
            (function_name(&function.name), arguments(function).map(|it| self.value(it)));
        let parts = Vec::from_iter(parts);
        let whole = match &*name {
            "if" => parts
                .iter()
                .skip(1)
                .cloned()
                .fold(Derivation { is_personal: false, ..computed(parts.iter().cloned()) }, either),
            _ if is_in(harmless::KEEPS, &name) => {
                parts.iter().cloned().reduce(either).unwrap_or_default()
            }
            _ => computed(parts.iter().cloned()),
        };
        let adds_counts = |it: &Derivation| {
            it.nature.is_count()
                || it.origin.is_none()
                    && it.literals.iter().any(|it| it == "1")
                    && it.literals.iter().all(|it| is_in("0 1", it))
        };
        let nature = match () {
            () if function.over.is_some() && whole.nature == Nature::People => Nature::Count,
            () if function.over.is_some() => whole.nature,
            () if is_in(harmless::COUNTS, &name)
                || name == "sum" && parts.iter().all(adds_counts) =>
            {
                return Derivation { nature: Nature::Count, ..Derivation::default() };
            }
            () if is_in(harmless::BLENDS, &name) || is_middle(function) => {
                if self.is_of_some(function) { Nature::Blend } else { Nature::Estimate }
            }
            () if is_in(harmless::PICKS, &name) => Nature::Extreme,
            () => whole.nature,
        };
        Derivation { nature, ..whole }
    }

    fn column(&self, path: &[Ident]) -> Derivation {
        let path = Vec::from_iter(path.iter().rev().map(|it| self.reader.source.local(it)));
        let relations =
            self.from.iter().filter(|(name, _)| path.get(1).is_none_or(|it| it == name));
        let mut columns = relations.flat_map(|(_, it)| &it.columns);
        columns
            .find(|(name, _)| Some(name) == path.first())
            .map(|(_, it)| it.clone())
            .unwrap_or_default()
    }
}
