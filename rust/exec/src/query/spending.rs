//! What BigQuery may charge for, by the project's record. A job counts in full until its bill is known.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use heartwood_database::{Estimate, Sink, Terms};
use heartwood_project::{Project, Store};
use heartwood_protocol::database::{Billing, Cost};
use heartwood_protocol::local::size;
use heartwood_protocol::{Code, Digest, ProjectEvent, Result, random_hex};

use super::Ready;
use crate::ServiceState;

const GB: u64 = 1_000_000_000;
/// On demand, in the US.
const CENTS_PER_TIB: u128 = 625;
/// The least that is charged for each table.
const LEAST_BYTES: u64 = 10 << 20;
const LOOKUP_BYTES: u64 = 10 * GB;
/// Lookups have a share of the project's cap to themselves, so that none is refused for what queries cost.
const LOOKUP_SHARE: u64 = 10;
const LOOKUP_TIME: Duration = Duration::from_secs(30);
/// BigQuery keeps a result for a day.
const RESULT_LIFE: jiff::SignedDuration = jiff::SignedDuration::from_hours(20);

/// The jobs that this service is waiting for.
fn under_way() -> MutexGuard<'static, BTreeSet<String>> {
    static JOBS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    JOBS.lock().unwrap_or_else(PoisonError::into_inner)
}

struct UnderWay(String);

impl Drop for UnderWay {
    fn drop(&mut self) {
        under_way().remove(&self.0);
    }
}

struct Charge {
    statement: Digest,
    bytes: u64,
    is_lookup: bool,
    /// Its result was lost, and may still be fetched.
    is_open: bool,
    unsettled: Option<Billing>,
}

/// By the job's id.
fn charges(project: &Project) -> Result<BTreeMap<String, Charge>> {
    let mut charges = BTreeMap::new();
    Store::project(project).events(|stamped| match stamped.event {
        ProjectEvent::QuerySent { job, statement, most_bytes, is_lookup } => {
            let age =
                stamped.occurred_at.parse().map(|at| jiff::Timestamp::now().duration_since(at));
            let is_open = age.is_ok_and(|age| age < RESULT_LIFE) && !under_way().contains(&job);
            charges.insert(
                job,
                Charge { statement, bytes: most_bytes, is_lookup, is_open, unsettled: None },
            );
        }
        ProjectEvent::QueryBilled { job, bytes, unsettled } => {
            charges
                .entry(job)
                .and_modify(|it| (it.bytes, it.is_open, it.unsettled) = (bytes, false, unsettled));
        }
        _ => {}
    })?;
    Ok(charges)
}

/// The most that this statement was allowed to cost when it last ran.
pub(super) fn last_allowed(project: &Project, ready: &Ready) -> Result<Option<u64>> {
    let mut allowed = None;
    Store::project(project).events(|stamped| match stamped.event {
        ProjectEvent::QuerySent { statement, most_bytes, .. } if statement == ready.statement => {
            allowed = Some(most_bytes)
        }
        _ => {}
    })?;
    Ok(allowed)
}

/// Asks what the jobs that were stopped have cost. BigQuery takes a while to say.
pub(super) async fn settle(shared: &ServiceState, ready: &Ready) -> Result<()> {
    let Some(billing) = &ready.source.billing else { return Ok(()) };
    for (job, charge) in charges(&shared.project)? {
        if charge.unsettled.as_ref() == Some(billing)
            && let Some(bytes) = ready.database.billed(&job).await
        {
            shared.project_log.note(ProjectEvent::QueryBilled { job, bytes, unsettled: None })?;
        }
    }
    Ok(())
}

/// `None` where queries are not charged for.
pub(super) fn cost(project: &Project, ready: &Ready, is_lookup: bool) -> Result<Option<Cost>> {
    let Some((Estimate { bytes, may_be_more }, billing)) =
        ready.checked.estimate.zip(ready.source.billing.as_ref())
    else {
        return Ok(None);
    };
    let limits = project.terms()?.limits;
    let [each, all] = [limits.query_gb, limits.project_query_gb].map(|it| u64::from(it) * GB);
    let (each, all) =
        if is_lookup { (each.min(LOOKUP_BYTES), all / LOOKUP_SHARE) } else { (each, all) };
    let counts = |it: &Charge| {
        (it.is_lookup || !is_lookup) && !(it.is_open && it.statement == ready.statement)
    };
    let spent = charges(project)?
        .into_values()
        .filter(counts)
        .fold(0u64, |sum, it| sum.saturating_add(it.bytes));
    let left = all.saturating_sub(spent);
    let refusal = |cap: String, setting: &str| {
        Code::QueryTooCostly.says(
            format!("it would read {}, and {cap}", size(bytes)),
            format!("read fewer columns, or raise `limits.{setting}` in .heartwood/config.toml if the policy allows"),
        )
    };
    let refusal = match () {
        () if bytes > each => Some(refusal(format!("a query may read {}", size(each)), "query_gb")),
        () if bytes > left || left < LEAST_BYTES => Some(refusal(
            format!("this project has {} left of its {}", size(left), size(all)),
            "project_query_gb",
        )),
        () => None,
    };
    // A view can stand for many tables.
    let enough = bytes.saturating_add(bytes / 10).saturating_add(50 * LEAST_BYTES);
    let most_bytes = each.min(left).min(if may_be_more { u64::MAX } else { enough });
    let cents = |bytes: u64| (u128::from(bytes) * CENTS_PER_TIB).div_ceil(1 << 40) as u64;
    Ok(Some(Cost {
        payer: billing.project.clone(),
        estimated_bytes: bytes,
        estimated_cents: cents(bytes),
        may_be_more,
        most_bytes,
        most_cents: cents(most_bytes),
        refusal,
    }))
}

/// Records what it may cost. A statement whose last job was lost gets that job back, and is not charged again.
fn reserve(
    shared: &ServiceState,
    ready: &Ready,
    shown: Option<u64>,
    is_lookup: bool,
) -> Result<Terms> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _alone = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let project = &shared.project;
    let time = Duration::from_secs(project.terms()?.limits.query_seconds.into());
    let time = if is_lookup { time.min(LOOKUP_TIME) } else { time };
    let mut terms = Terms { job: format!("heartwood_{}", random_hex(16)), most_bytes: 0, time };
    let Some(cost) = cost(project, ready, is_lookup)? else { return Ok(terms) };
    cost.refusal.map_or(Ok(()), Err)?;
    if shown.is_some_and(|shown| shown < cost.estimated_bytes.max(1)) {
        return Err(Code::QueryTooCostly.says(
            format!("it would read {}, which is more than was allowed", size(cost.estimated_bytes)),
            "have it reviewed again",
        ));
    }
    terms.most_bytes = cost.most_bytes.min(shown.unwrap_or(u64::MAX));
    match charges(project)?
        .into_iter()
        .find(|(_, it)| it.is_open && it.statement == ready.statement)
    {
        Some((job, lost)) => {
            terms = Terms { job, most_bytes: terms.most_bytes.min(lost.bytes), time }
        }
        None => {
            let (job, statement) = (terms.job.clone(), ready.statement.clone());
            let sent =
                ProjectEvent::QuerySent { job, statement, most_bytes: terms.most_bytes, is_lookup };
            shared.project_log.note(sent)?;
        }
    }
    under_way().insert(terms.job.clone());
    Ok(terms)
}

impl Ready {
    /// Runs it within the caps, and within `shown` bytes. If it is stopped or late, the engine is told.
    pub(super) async fn run(
        &self,
        shared: &ServiceState,
        (shown, is_lookup): (Option<u64>, bool),
        sink: &mut dyn Sink,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        let terms = reserve(shared, self, shown, is_lookup)?;
        let _under_way = UnderWay(terms.job.clone());
        let (ran, is_cut) = tokio::select! {
            biased;
            () = stop => (Err(crate::waiting::stopped()), true),
            () = tokio::time::sleep(terms.time) => (Err(Code::QueryFailed.says(
                format!("it reached the timeout of {} seconds", terms.time.as_secs()),
                "ask for less, or raise `limits.query_seconds` in .heartwood/config.toml",
            )), true),
            ran = self.database.run(&self.checked, &terms, sink) => (ran, false),
        };
        let is_charged = self.checked.estimate.is_some();
        // PostgreSQL would go on after a failure of ours, and BigQuery's job may yet be fetched.
        let cancelled = match is_cut || ran.is_err() && !is_charged {
            true => self.database.cancel(&terms.job).await,
            false => Ok(()),
        };
        let is_over = is_charged && (is_cut || ran.is_ok());
        let billed = self.database.billed(&terms.job).await;
        // One that failed is free. If it was only the fetching that failed, the job stays open.
        if is_over || billed == Some(0) {
            let unsettled = self.source.billing.clone().filter(|_| billed.is_none());
            let bytes = billed.unwrap_or(terms.most_bytes);
            // The result is worth more than the note, without which the job only counts in full.
            let _ = shared.project_log.note(ProjectEvent::QueryBilled {
                job: terms.job,
                bytes,
                unsettled,
            });
        }
        match cancelled {
            Err(error) if is_cut => Err(error.code.says(
                format!(
                    "it may still be running, since it could not be cancelled: {}",
                    error.message
                ),
                "cancel it in the database's own console",
            )),
            _ => ran,
        }
    }
}
