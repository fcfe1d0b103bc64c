//! BigQuery, through version 2 of its REST API.

mod credentials;
mod transport;
mod values;

use futures_util::{StreamExt, TryStreamExt, stream};
use heartwood_protocol::database::{Billing, Field, SourceTable};
use heartwood_protocol::{Code, Login, Result, is_in};
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) use self::credentials::credentials_file;
use self::transport::{Refusal, Transport};
use crate::rows::Rows;
use crate::{Estimate, Fault, Terms, failed};

const AT_ONCE: usize = 8;
const PAGE_ROWS: u32 = 50_000;
/// From here on, the list of a statement's tables is cut short.
const LISTED_TABLES: usize = 50;

pub(crate) struct Client {
    transport: Transport,
    project: String,
    dataset: String,
    pub billing: Billing,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    #[serde(default)]
    job_complete: bool,
    page_token: Option<String>,
    total_rows: Option<String>,
    #[serde(default)]
    rows: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    f: Vec<values::Sent>,
}

pub(crate) async fn connect(
    [project, dataset]: [&String; 2],
    billing: Option<&Billing>,
    login: &Login,
) -> Result<Client> {
    let transport = Transport::new(login)?;
    let billing = match billing {
        Some(known) => known.clone(),
        None => {
            let about: Value =
                transport.get(&["projects", project, "datasets", dataset], &[]).await?;
            let payer = login.get("GOOGLE_PROJECT").or(login.get("GOOGLE_CLOUD_PROJECT"));
            Billing {
                project: payer.or(transport.credentials.project()).unwrap_or(project).to_owned(),
                location: about["location"].as_str().unwrap_or("US").to_owned(),
            }
        }
    };
    Ok(Client { transport, project: project.clone(), dataset: dataset.clone(), billing })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Client {
    pub(crate) async fn tables(&self) -> Result<Vec<SourceTable>> {
        let (mut names, mut token) = (Vec::new(), None);
        let path = ["projects", &self.project, "datasets", &self.dataset, "tables"];
        loop {
            let query = [("maxResults", Some("1000".to_owned())), ("pageToken", token)];
            let page: Value = self.transport.get(&path, &query).await?;
            // An external table's rows are elsewhere.
            let own = items(&page["tables"])
                .filter(|it| is_in("TABLE VIEW MATERIALIZED_VIEW SNAPSHOT", text(&it["type"])));
            names.extend(own.map(|it| text(&it["tableReference"]["tableId"]).to_owned()));
            crate::require_few(names.len())?;
            token = page["nextPageToken"].as_str().filter(|it| !it.is_empty()).map(str::to_owned);
            if token.is_none() {
                break;
            }
        }
        if names.is_empty() {
            return Err(Code::BadDataset.says("the dataset has no table", "check its name"));
        }
        names.sort();
        let describe = async |name: String| {
            // This view leaves out the number of rows.
            let query = [("view", Some("BASIC".to_owned()))];
            let table: Value = self.transport.get(&[&path[..], &[&name]].concat(), &query).await?;
            Ok(SourceTable {
                schema: self.dataset.clone(),
                title: name.clone(),
                name,
                fields: items(&table["schema"]["fields"]).map(values::field).collect(),
                description: table["description"].as_str().map(str::to_owned),
                ..SourceTable::default()
            })
        };
        stream::iter(names).map(describe).buffered(AT_ONCE).try_collect().await
    }

    /// With a dry run that has no cap, since a refusal for cost would tell of the data.
    pub(crate) async fn check(
        &self,
        sql: &str,
        tables: &[SourceTable],
    ) -> Result<(Vec<Field>, Estimate), Fault> {
        let mut job = self.job(sql);
        job["configuration"]["dryRun"] = json!(true);
        let job =
            self.insert(&job).await.and_then(Refusal::of_job).map_err(|refusal| match &*refusal
                .reason
            {
                "invalidQuery" => {
                    Fault::Mistake(format!("BigQuery says: {:.1000}", refusal.message))
                }
                _ => Fault::Failure(refusal.into()),
            })?;
        let account = &job["statistics"]["query"];
        let is_own = |it: &Value| {
            (text(&it["projectId"]), text(&it["datasetId"])) == (&self.project, &self.dataset)
                && tables.iter().any(|table| table.name == text(&it["tableId"]))
        };
        let why = match () {
            () if account["statementType"] != "SELECT" => {
                "BigQuery takes it for more than a plain SELECT"
            }
            () if items(&account["referencedRoutines"]).next().is_some() => {
                "it would call a routine, perhaps through a view, and none is known to be harmless"
            }
            () if !items(&account["referencedTables"]).all(is_own) => {
                "it would read a table outside the source, perhaps through a view"
            }
            () if items(&account["referencedTables"]).count() >= LISTED_TABLES => {
                "it reads 50 tables or more, past which BigQuery does not say which"
            }
            () => {
                let total =
                    [&account["totalBytesProcessed"], &job["statistics"]["totalBytesProcessed"]];
                let bytes = total.into_iter().find_map(|it| text(it).parse().ok());
                let is_bound =
                    is_in("PRECISE UPPER_BOUND", text(&account["totalBytesProcessedAccuracy"]));
                let estimate = Estimate {
                    bytes: bytes.unwrap_or(0),
                    may_be_more: bytes.is_none() || !is_bound,
                };
                return Ok((
                    items(&account["schema"]["fields"]).map(values::field).collect(),
                    estimate,
                ));
            }
        };
        Err(Fault::Mistake(why.to_owned()))
    }

    pub(crate) async fn run(&self, sql: &str, terms: &Terms, mut rows: Rows<'_>) -> Result<()> {
        let mut job = self.job(sql);
        job["jobReference"]["jobId"] = json!(terms.job);
        job["configuration"]["jobTimeoutMs"] = json!(terms.time.as_millis().to_string());
        // BigQuery takes 0 for no cap.
        job["configuration"]["query"]["maximumBytesBilled"] =
            json!(terms.most_bytes.max(1).to_string());
        match self.insert(&job).await.and_then(Refusal::of_job) {
            Err(refusal) if refusal.reason != "duplicate" => return Err(refusal.into()),
            _ => {}
        }
        let (mut token, mut count) = (None, 0);
        loop {
            let query = [
                ("location", Some(self.billing.location.clone())),
                ("timeoutMs", Some("10000".to_owned())),
                ("maxResults", Some(PAGE_ROWS.to_string())),
                ("formatOptions.useInt64Timestamp", Some("true".to_owned())),
                ("pageToken", token.clone()),
            ];
            let page: Page = self
                .transport
                .get(&["projects", &self.billing.project, "queries", &terms.job], &query)
                .await?;
            if !page.job_complete {
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                continue;
            }
            count += page.rows.len();
            for Row { f: cells } in page.rows {
                if cells.len() != rows.fields.len() {
                    return Err(failed(
                        "the result has other columns than the statement's check gave",
                    ));
                }
                for ((cell, field), column) in
                    cells.into_iter().zip(rows.fields).zip(&mut rows.columns)
                {
                    values::push(cell, field, column)
                        .ok_or_else(|| crate::rows::unstorable(field))?;
                }
                rows.end_row()?;
            }
            token = page.page_token.filter(|it| !it.is_empty());
            match (&token, page.total_rows) {
                (Some(_), _) => {}
                (_, Some(total)) if total != count.to_string() => {
                    return Err(failed(format!(
                        "BigQuery sent {count} of the result's {total} rows"
                    )));
                }
                _ => return rows.flush(),
            }
        }
    }

    pub(crate) async fn cancel(&self, job: &str) -> Result<()> {
        let path = ["projects", &self.billing.project, "jobs", job, "cancel"];
        match self.transport.post::<Value>(&path, &self.location(), None).await {
            Err(refusal) if refusal.reason != "notFound" => Err(refusal.into()),
            _ => Ok(()),
        }
    }

    pub(crate) async fn billed(&self, job: &str) -> Option<u64> {
        let path = ["projects", &self.billing.project, "jobs", job];
        match self.transport.get::<Value>(&path, &self.location()).await {
            Ok(job) if job["status"]["state"] == "DONE" => {
                let bytes = |name: &str| text(&job["statistics"]["query"][name]).parse().ok();
                // One that fails is free, and one that is cancelled may cost all that it would have.
                let failure = job["status"]["errorResult"]["reason"].as_str();
                bytes("totalBytesBilled").or(failure.map(|reason| {
                    bytes("estimatedBytesProcessed").filter(|_| reason == "stopped").unwrap_or(0)
                }))
            }
            Ok(_) => None,
            Err(refusal) => (refusal.reason == "notFound").then_some(0),
        }
    }

    fn location(&self) -> [(&str, Option<String>); 1] {
        [("location", Some(self.billing.location.clone()))]
    }

    fn job(&self, sql: &str) -> Value {
        json!({
            "jobReference": { "projectId": self.billing.project, "location": self.billing.location },
            "configuration": { "query": {
                "query": sql,
                "useLegacySql": false,
                "defaultDataset": { "projectId": self.project, "datasetId": self.dataset },
            } },
        })
    }

    async fn insert(&self, job: &Value) -> Result<Value, Refusal> {
        self.transport.post(&["projects", &self.billing.project, "jobs"], &[], Some(job)).await
    }
}
