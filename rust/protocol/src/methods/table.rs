//! Every method: its name, its request, its reply, and its route if the JSON API offers it as it is.
//!
//! Names and routes are released. A comment is the route's description in the OpenAPI document.

use super::*;
use crate::data::{Data, Draft, Released, Run, RunReview};
use crate::database::QueryPlan;
use crate::evidence::{Published, Signers, Verification};
use crate::jobs::{Job, JobLog};
use crate::local::{DownloadPlan, LocalStatus, Managed, StartPlan};
use crate::notice::Notifications;
use crate::provenance::{Provenance, Reproduction};
use crate::repair::{Lanes, Repair, RepairList};
use crate::report::Report;
use crate::sent::Sent;
use crate::skills::{SkillReview, Skills};
use crate::{Forgotten, History, Listing, Overview, Receipt, Survey, UndoPlan, View};

methods! {
    dispatch in Service {
        "sessions" {
            /// List the sessions, the last used first
            list_sessions: ListSessions => Sessions, Get "/api/sessions";
            /// Show where a session stands
            ///
            /// Any valid id names a session, which is empty until its first command.
            get_view: GetView => View, Get "/api/sessions/{id}";
            /// Delete a session's conversation and record
            ///
            /// The deletion is recorded.
            delete_session: DeleteSession => (), Delete "/api/sessions/{id}";
            /// Read a page of the transcript
            get_transcript: GetTranscript => History, Get "/api/sessions/{id}/transcript";
            /// List what the session's actions made, changed and removed
            ///
            /// These are the changes that can still be undone.
            list_changes: ListChanges => Changes, Get "/api/sessions/{id}/changes";
            /// Show what an undo would do
            ///
            /// Nothing is undone. Send the `undo` command with the plan's `set` for that.
            plan_undo: PlanUndo => UndoPlan, Get "/api/sessions/{id}/undo";
            /// Record a command, and wait for nothing that it starts
            send_command: SendCommand => ();
            /// Send a command, and get updates until the session next rests
            follow_command: FollowCommand => View;
            /// Get the position and the view's outline, and then updates until the connection ends
            watch_session: WatchSession => ();
        }
        "files" {
            /// List a folder
            ///
            /// The reply has up to 5,000 entries, by name.
            list_files: ListFiles => Listing, Get "/api/files";
            /// Read the first 1 MiB of a text file
            get_text: GetText => FileText, Get "/api/files/content";
            /// Read more or less of one
            read_text: ReadText => FileText;
            /// Read a whole file of up to 16 MiB
            read_base64: ReadBase64 => String;
            /// Whether an action made the file from a stand-in
            is_invented: IsInvented => bool;
        }
        "data" {
            /// List what the model can see, the held files, the datasets, and the runs in quarantine
            list_data: ListData => Data, Get "/api/data";
            /// Read data once, and describe the stand-in that it would get
            ///
            /// Nothing is declared yet. The draft is kept for a day.
            inspect_data: InspectData => Draft, Post "/api/data/inspect";
            /// Make a draft's stand-in again, with these columns' common levels
            revise_data: ReviseData => Draft, Post "/api/data/revise";
            /// Declare a draft's data controlled
            add_data: AddData => Data, Post "/api/data/add";
            /// Declare that a dataset is not controlled
            remove_data: RemoveData => Data, Post "/api/data/remove";
            /// Let the model read files or folders
            open_data: OpenData => Data, Post "/api/data/open";
            /// Fail as opening them would, and open nothing
            check_opening: CheckOpening => ();
            /// Hold files or folders from the model
            close_data: CloseData => Data, Post "/api/data/close";
            /// Note that a group of held files is to stay held, so that nobody is asked about it again
            keep_held: KeepHeld => Data, Post "/api/data/keep";
            /// Approve the connected model for controlled data
            ///
            /// With its next message, the whole project is controlled for good.
            approve_route: ApproveRoute => Data, Post "/api/data/approve-route";
            /// Take the connected model's approval back
            revoke_route: RevokeRoute => Data, Post "/api/data/revoke-route";
            /// Make the project controlled for good, if its model is approved and it has data
            seal_project: SealProject => Data;
            /// Run a command on the real data, and wait for it
            ///
            /// The reply is the run, whether it worked or not.
            run_on_data: RunOnData => Run, Post "/api/data/run";
            /// Have a database check a statement, and say what it would cost
            ///
            /// No row is read.
            check_query: CheckQuery => QueryPlan, Post "/api/data/check-query";
            /// Run one SELECT on a database, and keep its result as a controlled dataset
            ///
            /// The reply is the run, whether it worked or not.
            run_query: RunQuery => Run, Post "/api/data/query";
            /// Stop a run that the researcher started; the agent's is stopped by pausing its session
            stop_run: StopRun => Data, Post "/api/data/stop";
            /// Choose the rule that the project's outputs are checked against
            choose_rule: ChooseRule => Data, Post "/api/data/rule";
            /// Check a run's outputs
            review_run: ReviewRun => RunReview, Get "/api/data/review";
            /// Say what a column or a cell of an output is, and check it again
            correct_role: CorrectRole => RunReview, Post "/api/data/correct";
            /// Read the first 8 MiB of an output in quarantine
            read_output: ReadOutput => OutputContent, Post "/api/data/content";
            /// Let an output into the project, and so to the model
            release_output: ReleaseOutput => Released, Post "/api/data/release";
            /// Let several outputs into the project, or none of them
            release_outputs: ReleaseOutputs => Releases, Post "/api/data/releases";
            /// Tell the agent that nothing more of its run is released
            decline_run: DeclineRun => Run, Post "/api/data/decline";
            /// Put back the releases that have been deleted from the project
            restore_releases: RestoreReleases => Releases, Post "/api/data/restore";
            /// Put back the kept dataset that a run replaced and did not fill
            restore_dataset: RestoreDataset => Data, Post "/api/data/restore-dataset";
            /// Delete a run's outputs from the quarantine
            discard_run: DiscardRun => Data, Post "/api/data/discard";
            /// List what was sent to models
            list_sent: ListSent => Sent, Get "/api/data/sent";
        }
        "jobs" {
            /// List the project's jobs, the latest first
            list_jobs: ListJobs => Jobs, Get "/api/jobs";
            /// Read up to 64 KiB of what a job has printed
            read_job_log: ReadJobLog => JobLog, Get "/api/jobs/log";
            /// Cancel a job
            ///
            /// It answers once the job has ended, or has been given some seconds to.
            cancel_job: CancelJob => Job, Post "/api/jobs/cancel";
        }
        "provenance" {
            /// Show the steps behind a file
            explain_file: ExplainFile => Provenance, Get "/api/why";
            /// Run those steps again in a copy, and compare the bytes
            ///
            /// It answers when they have run. `/api/reproduce/stop` ends them.
            reproduce_file: ReproduceFile => Reproduction, Post "/api/reproduce";
            /// End every reproduction that is under way
            stop_reproducing: StopReproducing => (), Post "/api/reproduce/stop";
        }
        "project" {
            /// Describe the service, and hand it any key that was typed
            describe_service: DescribeService => ServiceInfo;
            /// Show what protects the work
            get_overview: GetOverview => Overview;
            /// Change the review mode, the engine, or what actions may reach
            change_terms: ChangeTerms => ();
            /// Record what the proxy of a `sandbox run` refused
            report_denials: ReportDenials => ();
            /// Store the model, which also confirms its endpoint
            choose_model: ChooseModel => ();
            /// Ask a service for its models
            list_models: ListModels => Models;
            /// Send the model one fixed sentence, to see that it answers
            validate_model: ValidateModel => Receipt, Post "/api/project/validate";
            /// Sign in with ChatGPT
            sign_in: SignIn => SigningIn, Post "/api/project/sign-in";
            /// Drop the key from memory and from the keyring, and end any request under way
            forget_key: ForgetKey => Forgotten;
        }
        "local" {
            /// Show how the task and the runtime stand
            local_status: GetLocalStatus => LocalStatus, Get "/api/local", else LocalStatus::default();
            /// Begin to download, import, export or remove a model, or to install a runtime
            ///
            /// This is the consent to it. A model that is downloaded or imported becomes the project's.
            begin_task: BeginTask => LocalStatus, Post "/api/local/task";
            /// The same, with updates until the task has ended
            run_task: RunTask => LocalStatus;
            /// Stop the task; a download can be resumed
            cancel_task: CancelTask => LocalStatus, Post "/api/local/cancel", else LocalStatus::default();
            /// Begin to start the project's model
            start_runtime: StartRuntime => LocalStatus, Post "/api/local/start";
            /// The same, with updates until the model is ready
            await_runtime: AwaitRuntime => LocalStatus;
            /// End the model, and give back its allocation
            stop_runtime: StopRuntime => LocalStatus, Post "/api/local/stop", else LocalStatus::default();
        }
        "skills" {
            /// List the project's Skills, and what the sources last offered
            list_skills: ListSkills => Skills, Get "/api/skills";
            /// Read the sources again
            ///
            /// One that fails has a `problem` in the list.
            refresh_skills: RefreshSkills => Skills, Post "/api/skills/refresh";
            /// Verify a Skill, and describe it for review
            inspect_skill: InspectSkill => SkillReview, Post "/api/skills/inspect";
            /// Install a Skill, if it still has the digest that was reviewed
            install_skill: InstallSkill => SkillReview, Post "/api/skills/install";
            /// Record that a Skill was reviewed and not wanted
            decline_skill: DeclineSkill => Skills, Post "/api/skills/decline";
            /// Take a Skill out of the project
            remove_skill: RemoveSkill => Skills, Post "/api/skills/remove";
        }
        "repairs" {
            /// Set repair up, or switch it off
            configure_repair: ConfigureRepair => ();
            /// Replace the webhook's token with the one that has this digest
            set_webhook_token: SetWebhookToken => ();
            /// List the repairs, with their evidence and proposals
            list_repairs: ListRepairs => RepairList, Get "/api/repairs";
            /// Show one of them
            show_repair: ShowRepair => Repair;
            /// Note an error
            queue_repair: QueueRepair => Repair;
            /// Attempt a repair that is on the list
            ///
            /// It answers when the attempt has ended.
            run_repair: RunRepair => Repair, Post "/api/repairs/run";
            /// End the attempt that is under way
            stop_repair: StopRepair => RepairList, Post "/api/repairs/stop";
            /// Write a proposal's files into the project
            apply_repair: ApplyRepair => Repair, Post "/api/repairs/apply";
            /// Take a repair off the list
            discard_repair: DiscardRepair => RepairList, Post "/api/repairs/discard";
            /// Check a proposal's files, record their publication, and give each path with its base64
            export_repair: ExportRepair => Vec<(String, String)>;
            /// Note where they were published
            note_pull_request: NotePullRequest => Repair;
        }
        "notifications" {
            /// Show where notifications go
            get_notifications: GetNotifications => Notifications;
            /// Set their URL, which also draws a new secret
            set_notifications: SetNotifications => Notifications;
            /// Send one
            test_notifications: TestNotifications => Notifications;
        }
        "audit" {
            /// Read a page of a chain's records
            list_records: ListRecords => Records;
            /// Give a whole chain, one record on each line, if all of it verifies
            export_audit: ExportAudit => String;
            /// Choose the project's signer
            choose_signer: ChooseSigner => ();
            /// Record a checkpoint that has been published
            record_checkpoint: RecordCheckpoint => ();
        }
    }

    dispatch_standalone in Standalone {
        "project" {
            /// Describe a folder, which need not be a project
            survey_folder: SurveyFolder => Survey;
            /// Make it one
            confirm_folder: ConfirmFolder => ();
            /// Ask a service for its models, before there is a project
            probe_models: ProbeModels => Models;
            /// Delete the saved key, where no service can start
            delete_saved_key: DeleteSavedKey => Forgotten;
        }
        "local" {
            /// List the catalog and the project's models, and which fit here
            ///
            /// The best of the catalog comes first.
            managed_models: ListManagedModels => Managed, Get "/api/local/models";
            /// Show what a download would involve
            plan_download: PlanDownload => DownloadPlan, Post "/api/local/inspect";
            /// Show how the project's model would be started
            plan_start: PlanStart => StartPlan, Post "/api/local/plan";
        }
        "repairs" {
            /// Show the lanes, as they fall on the project's files
            list_lanes: ListLanes => Lanes;
        }
        "audit" {
            /// Check a session's record, or every session's, and the project's
            verify_audit: VerifyAudit => Verification, Get "/api/audit/verify";
            /// Report on the same records
            audit_report: AuditReport => Report;
            /// List the signers
            list_signers: ListSigners => Signers;
            /// Make the user's own signer
            create_local_signer: CreateLocalSigner => Signers;
            /// Have a record signed, and publish it
            make_checkpoint: MakeCheckpoint => Published;
            /// List the records that no longer reach their noted ends
            list_losses: ListLosses => Losses, Get "/api/audit/losses";
            /// Record the losses, if they are still these. No service may be running
            accept_losses: AcceptLosses => ();
        }
    }
}
