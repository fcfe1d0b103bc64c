//! Asking a database: for its tables, to check a statement, for public codes, and for a result.
//!
//! All of it happens in the service, which alone has the credentials. What a model may hear is a
//! [`Fault::Mistake`], a result's columns and a reference table's rows. The rest is the researcher's.

mod lookup;
mod running;
mod spending;

use heartwood_data::{Prepared, kept};
pub use heartwood_database::Fault;
use heartwood_database::{Checked, Database, Statement};
use heartwood_project::{Address, Dataset, Source};
use heartwood_protocol::data::NewDataset;
use heartwood_protocol::database::{Billing, QueryPlan, SourceTable};
use heartwood_protocol::methods::CheckQuery;
use heartwood_protocol::{Code, Digest, Handover, ProjectEvent, Result};
use heartwood_sandbox::Access;

pub use self::lookup::look_up;
pub(crate) use self::running::again;
pub use self::running::{Asker, Query, Running};
use crate::launch::confinement::{Confinement, RunsFor};
use crate::{Caller, ServiceState};

/// A dataset that is a database, as it was declared.
struct Declared {
    dataset: Dataset,
    address: Address,
    billing: Option<Billing>,
    tables: Vec<SourceTable>,
}

/// A statement that has passed, with the connection that checked it.
struct Ready {
    source: Declared,
    database: Database,
    checked: Checked,
    /// Of the source's address and the text.
    statement: Digest,
}

/// Reads names, types and descriptions, and makes a draft of them.
pub async fn inspect(
    shared: &ServiceState,
    caller: &Caller,
    wanted: &NewDataset,
) -> Result<Prepared> {
    let address = Address::of_dataset(&wanted.path)?;
    if wanted.stand_in.is_some() {
        return Err(Code::BadDataset.says(
            "a database takes no stand-in of your own",
            "leave it out: each query's result gets one",
        ));
    }
    admit(shared, &caller.handover, &address)?;
    let (name, dialect, actor) =
        (format!("{:.64}", wanted.name), address.dialect(), caller.actor.clone());
    shared.project_log.note(ProjectEvent::DatabaseListed { name, dialect, actor })?;
    let database = Database::connect(&address, None, &caller.handover.login).await?;
    let tables = database.tables().await?;
    heartwood_data::inspect_database(&shared.project, wanted, (address, database.billing()), tables)
}

/// Has the engine check the statement, and reads no row. Declaring the source allowed this.
pub async fn check(
    shared: &ServiceState,
    handover: &Handover,
    call: &CheckQuery,
) -> Result<QueryPlan, Fault> {
    let ready = Ready::for_result(shared, handover, call).await?;
    let Ready { source, checked, .. } = &ready;
    Ok(QueryPlan {
        source: source.dataset.name.clone(),
        dialect: source.address.dialect(),
        tables: checked.tables.clone(),
        columns: ready.columns(),
        cost: spending::cost(&shared.project, &ready, false)?,
    })
}

pub fn title(source: &str, name: &str) -> String {
    format!("Query the database {source}, and keep the result as {name}")
}

impl Declared {
    /// `name` may be left out where there is only one.
    fn find(shared: &ServiceState, name: &str) -> Result<Self, Fault> {
        let mut all = shared.project.register()?.datasets;
        all.retain(|dataset| dataset.address().is_some());
        let found = all.iter().find(|it| it.name == name || name.is_empty() && all.len() == 1);
        let Some(dataset @ Dataset { source: Source::Database { address, billing, .. }, .. }) =
            found
        else {
            return Err(Fault::Mistake(match &*Vec::from_iter(all.iter().map(|it| &*it.name)).join(", ") {
                "" => "this project has no database; the researcher can declare one with `heartwood data add`".to_owned(),
                names => format!("there is no database `{name:.70}`; the source is one of: {names}"),
            }));
        };
        let tables = heartwood_data::source_tables(&shared.project, dataset)?;
        Ok(Self {
            dataset: dataset.clone(),
            address: address.clone(),
            billing: billing.clone(),
            tables,
        })
    }

    async fn check(
        self,
        shared: &ServiceState,
        handover: &Handover,
        sql: &str,
        is_lookup: bool,
    ) -> Result<Ready, Fault> {
        let judged = Statement::judge(sql, (&self.address, self.billing.as_ref()), &self.tables)
            .await
            .map_err(Fault::Mistake)?;
        admit(shared, handover, &self.address)?;
        let (source, statement) =
            (self.dataset.name.clone(), Digest::of(format!("{}\n{sql}", self.address)));
        shared.project_log.note(ProjectEvent::QueryChecked {
            source,
            sql: sql.to_owned(),
            is_lookup,
        })?;
        let database =
            Database::connect(&self.address, self.billing.as_ref(), &handover.login).await?;
        let checked = database.check(judged, &self.tables).await?;
        let ready = Ready { source: self, database, checked, statement };
        spending::settle(shared, &ready).await?;
        Ok(ready)
    }
}

impl Ready {
    async fn for_result(
        shared: &ServiceState,
        handover: &Handover,
        CheckQuery { source, sql, name }: &CheckQuery,
    ) -> Result<Self, Fault> {
        let source = Declared::find(shared, source)?;
        if let Some(why) = kept::objection(&shared.project.register()?, name, &[]) {
            return Err(Fault::Mistake(format!("the result `{name:.70}` {why}")));
        }
        source.check(shared, handover, sql, false).await
    }

    fn columns(&self) -> Vec<String> {
        self.checked
            .shape
            .columns
            .iter()
            .map(|(it, _)| format!("{} {}", it.name, it.declared))
            .collect()
    }
}

/// Fails unless the policy allows the database, and its credentials are out of every action's reach.
fn admit(shared: &ServiceState, handover: &Handover, address: &Address) -> Result<()> {
    let project = &shared.project;
    project.deployment()?.require_source(address)?;
    let Some(file) = Database::credentials_file(address, &handover.login) else { return Ok(()) };
    let scratch = shared.scratch()?;
    let policy =
        Confinement::new(project, &scratch, handover.action_environment(), RunsFor::Nothing)?
            .policy;
    let is_reached = |path: &std::path::Path| {
        path.is_relative()
            || path.starts_with(project.root())
            || policy.access(path) != Access::Hidden
    };
    match is_reached(&file) || file.canonicalize().is_ok_and(|real| is_reached(&real)) {
        false => Ok(()),
        true => Err(Code::DatabaseLogin.says(
            format!("the credentials in {} lie where the agent's commands could reach them", file.display()),
            "move the file to your home folder, outside the project and its inputs, and name it by its full path",
        )),
    }
}
