//! A query as a run on the real data, and as a job of the service's own.
//!
//! The result's stand-in is declared before the engine is given the work. The work can then only fill
//! that dataset and its own quarantine.

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use heartwood_data::{Ended, Held, Left, MAX_SUMMARY_ROWS, kept};
use heartwood_database::{ParquetFile, empty_parquet};
use heartwood_project::Dataset;
use heartwood_project::private::{ensure_folder, storage};
use heartwood_protocol::data::{Proposer, Run};
use heartwood_protocol::jobs::JobState;
use heartwood_protocol::methods::CheckQuery;
use heartwood_protocol::{
    Actor, Code, Diagnostic, Digest, Handover, JobName, ProjectEvent, Result, random_hex,
};
use tokio::sync::oneshot;

use super::{Fault, Ready};
use crate::jobs::End;
use crate::real::stage::Origin;
use crate::waiting::{block_on, stopped};
use crate::workplace::workplaces;
use crate::{Caller, ServiceState};

const BETWEEN_UPDATES: Duration = Duration::from_secs(2);

/// What an engine's message may say, and how the run is then said to have ended. That quotes no value.
const KNOWN_FAILURES: [(&str, &str); 8] = [
    ("division by zero", "failed on a division by zero"),
    (
        "invalid input syntax|bad int64|bad double|invalid date|could not convert|invalid numeric",
        "failed on a value that could not be cast",
    ),
    ("out of range|overflow", "failed on a value that was out of range"),
    ("more than one row|more than one element", "failed on a subquery that gave several rows"),
    ("timeout|timed out", "took too long"),
    ("resources exceeded|out of memory", "ran out of the engine's resources"),
    ("permission denied|access denied", "was denied access"),
    ("the column `", "had a value that its column's type cannot hold"),
];

pub struct Query {
    pub call: CheckQuery,
    pub handover: Handover,
    pub asker: Asker,
    pub job: JobName,
    /// What its review said that it could cost, at the most.
    pub most_bytes: Option<u64>,
}

pub enum Asker {
    Researcher(Actor),
    Agent(Proposer),
}

/// A query that has been recorded. A model may be told of all but its end.
pub struct Running {
    pub before: Run,
    pub columns: Vec<String>,
    pub end: oneshot::Receiver<Result<Run>>,
}

impl Query {
    /// Checks it once more, and sets it going on a thread of its own, which outlives the caller.
    pub async fn start(self, shared: &Arc<ServiceState>) -> Result<Running, Fault> {
        let (shared, (sender, begun)) = (Arc::clone(shared), oneshot::channel());
        let _ =
            std::thread::Builder::new().spawn(move || block_on(self.carry_out(&shared, sender)));
        begun.await.unwrap_or_else(|_| {
            Err(Code::CannotLaunch.says("the query cannot be started", "check `ulimit -u`").into())
        })
    }

    async fn carry_out(
        self,
        shared: &ServiceState,
        mut begun: oneshot::Sender<Result<Running, Fault>>,
    ) {
        let ready = tokio::select! {
            biased;
            () = begun.closed() => return,
            ready = Ready::for_result(shared, &self.handover, &self.call) => ready,
        };
        let begin = |ready: Ready| {
            let (mut held, under_way) = shared.begin_run(self.record(&ready))?;
            held.run.job = Some(self.job.clone());
            let settled =
                self.declare(shared, &ready, &held).inspect_err(|_| drop(held.discard()))?;
            Ok((ready, held, under_way, settled))
        };
        let (ready, held, _under_way, (dataset, job)) = match ready.and_then(begin) {
            Ok(all) => all,
            Err(fault) => return drop(begun.send(Err(fault))),
        };
        let (ended, end) = oneshot::channel();
        let _ = begun.send(Ok(Running { before: held.run.clone(), columns: ready.columns(), end }));
        job.log("It has been sent to the database.");
        let told = Cell::new(Instant::now());
        let watcher = |rows| {
            if told.get().elapsed() > BETWEEN_UPDATES {
                told.set(Instant::now());
                job.log(&format!("{} so far.", counted(rows)));
            }
        };
        let run =
            fetch(shared, &ready, (held, dataset), self.most_bytes, &watcher, job.cancelled())
                .await;
        let end = match &run {
            Ok(Run { status: Some(0), ending, outputs, left_out: 0, .. }) => End {
                needs_no_review: outputs.is_empty(),
                ..End::new(JobState::Succeeded, ending.clone().unwrap_or_default())
            },
            Ok(run) if job.is_cancelled() && run.cautions.is_empty() => {
                End { needs_no_review: true, ..End::cancelled() }
            }
            Ok(run) => End::new(JobState::Failed, run.ending.clone().unwrap_or_default()),
            Err(error) => End::new(JobState::Failed, format!("lost its result: {error}")),
        };
        run.iter().flat_map(|run| &run.cautions).for_each(|caution| job.log(caution));
        let _ = ended.send(job.finish(&end).and(run));
        shared.project_log.announce();
    }

    fn record(&self, ready: &Ready) -> Run {
        let proposed = if let Asker::Agent(by) = &self.asker { Some(by.clone()) } else { None };
        Run {
            command: self.call.sql.clone(),
            source: Some(ready.source.dataset.name.clone()),
            by_agent: proposed.is_some(),
            declared: Vec::from_iter(heartwood_data::declared_summary(
                &self.call.name,
                &ready.checked.shape,
            )),
            keeps: vec![self.call.name.clone()],
            proposed,
            ..Run::default()
        }
    }

    /// Records the run, and puts its result in the register with a stand-in.
    fn declare(
        &self,
        shared: &ServiceState,
        ready: &Ready,
        held: &Held,
    ) -> Result<(Dataset, crate::jobs::OwnJob)> {
        let (project, source, shape) =
            (&shared.project, &ready.source.dataset, &ready.checked.shape);
        let mut dataset = self.result(shared, ready)?;
        heartwood_data::invent_result(
            project,
            (source, &mut dataset),
            shape,
            &empty_parquet(shape)?,
        )?;
        Origin::new(project, &held.run, &Default::default(), &[source]).save(project, &dataset)?;
        held.save()?;
        shared
            .project_log
            .record(self.started(&held.run), |project| kept::declare(project, &dataset))?;
        let job = shared.jobs.begin_query(&self.job, &held.run)?;
        shared.project_log.announce();
        Ok((dataset, job))
    }

    fn result(&self, shared: &ServiceState, ready: &Ready) -> Result<Dataset> {
        let dataset =
            kept::new(&shared.project, &self.call.name, shared.project.register()?.generation())?;
        Ok(Dataset {
            result: Some(heartwood_data::query_result(&ready.checked.shape, &ready.source.tables)),
            ..dataset
        })
    }

    fn started(&self, run: &Run) -> ProjectEvent {
        let (actor, action) = match &self.asker {
            Asker::Researcher(actor) => (Some(actor.clone()), None),
            Asker::Agent(by) => (None, Some((by.session_id.clone(), by.action))),
        };
        let Run { id, command, keeps, source, .. } = run.clone();
        ProjectEvent::DataRunStarted {
            run: Digest::of(id),
            command,
            actor,
            action,
            needs: Vec::new(),
            keeps,
            source,
        }
    }
}

/// Runs an earlier query again, for a result that replaces no dataset. Keep `under_way` while that is used.
pub(crate) async fn again<'a>(
    shared: &'a ServiceState,
    caller: &Caller,
    call: CheckQuery,
    under_way: &mut Vec<crate::real::UnderWay<'a>>,
    stop: impl Future<Output = ()>,
) -> Result<(Run, Dataset)> {
    let ready = super::Declared::find(shared, &call.source)?
        .check(shared, &caller.handover, &call.sql, false)
        .await?;
    let most_bytes = super::spending::last_allowed(&shared.project, &ready)?;
    let (handover, asker) = (caller.handover.clone(), Asker::Researcher(caller.actor.clone()));
    let query = Query { call, handover, asker, job: JobName::random(), most_bytes };
    let dataset = query.result(shared, &ready)?;
    let (held, guard) = shared.begin_run(query.record(&ready))?;
    under_way.push(guard);
    shared.project_log.note(query.started(&held.run)).inspect_err(|_| drop(held.discard()))?;
    Ok((fetch(shared, &ready, (held, dataset.clone()), most_bytes, &|_| {}, stop).await?, dataset))
}

/// Fills the dataset, or else says why not in the quarantine.
async fn fetch(
    shared: &ServiceState,
    ready: &Ready,
    (mut held, dataset): (Held<'_>, Dataset),
    most_bytes: Option<u64>,
    watcher: &dyn Fn(u64),
    stop: impl Future<Output = ()>,
) -> Result<Run> {
    let place = workplaces(&shared.project).join(random_hex(16));
    let (keep, output) = (place.join("keep"), place.join("output"));
    let file = keep.join(&dataset.name).join(format!("{}.parquet", dataset.name));
    let fetched = async {
        file.parent().into_iter().chain([&*output]).try_for_each(ensure_folder)?;
        let mut parquet = ParquetFile::create(&file, &ready.checked.shape, watcher)?;
        ready.run(shared, (most_bytes, false), &mut parquet, stop).await?;
        let rows = parquet.finish()?;
        offer(&mut held.run, rows, &file, &output).map(|()| rows)
    };
    let ended = match fetched.await {
        Ok(rows) => Ended {
            ending: format!("returned {}", counted(rows)),
            status: Some(0),
            left: Left { folders: vec![output], ..Left::default() },
            kept: Some((keep, vec![dataset])),
            ..Ended::default()
        },
        Err(error) => {
            held.run
                .cautions
                .extend((error != stopped()).then(|| format!("{error}. Next: {}.", error.hint)));
            Ended { ending: ending(&error).to_owned(), ..Ended::default() }
        }
    };
    let run = held.finish(ended);
    heartwood_sandbox::remove(&place);
    run
}

/// A summary that is small becomes an output.
fn offer(run: &mut Run, rows: u64, file: &Path, output: &Path) -> Result<()> {
    let Some(table) = run.declared.first().map(|it| output.join(&it.file)) else { return Ok(()) };
    if rows > MAX_SUMMARY_ROWS
        || !heartwood_data::write_summary(file, &table).map_err(storage("write", &table))?
    {
        run.cautions
            .push("It is too large to be released as it is. A script can read it.".to_owned());
    }
    Ok(())
}

fn ending(error: &Diagnostic) -> &'static str {
    let message = error.message.to_lowercase();
    let known =
        KNOWN_FAILURES.iter().find(|(signs, _)| signs.split('|').any(|it| message.contains(it)));
    match error.code {
        Code::Interrupted => "was cancelled",
        Code::QueryTooCostly => "was refused for its cost",
        Code::QueryFailed => known.map_or("failed in the database", |(_, ending)| ending),
        _ => "failed",
    }
}

fn counted(rows: u64) -> String {
    let digits = rows.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    format!("{} row{}", Vec::from_iter(groups).join(","), if rows == 1 { "" } else { "s" })
}
