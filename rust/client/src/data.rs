//! Orders about controlled data.

use heartwood_protocol::Digest;
use heartwood_protocol::Result;
use heartwood_protocol::data::{
    Data, DataAnswer, DataOrder, Draft, Released, Rule, Run, RunReview, WantedData,
};
use heartwood_protocol::visibility::Guarding;
use heartwood_protocol::wire::{Request, Response};

use crate::{Client, connection};

macro_rules! answer {
    ($client:expr, $order:expr, $answer:pat => $value:expr) => {
        $client.ask(&Request::Data { order: $order }, |response| match response {
            Response::Data { answer } => {
                if let $answer = *answer {
                    Some($value)
                } else {
                    None
                }
            }
            _ => None,
        })
    };
}

impl Client {
    /// For an order that is answered by how the data stands.
    pub fn data(&self, order: DataOrder) -> Result<Data> {
        answer!(self, order, DataAnswer::Data(data) => data)
    }

    /// Opens the whole project, or guards it again, unless it is so already.
    pub fn set_guarding(&self, wanted: Guarding) -> Result<()> {
        let paths = vec![".".to_owned()];
        match (wanted, self.data(DataOrder::List)?.open.contains(&paths[0])) {
            (Guarding::Open, false) => self.data(DataOrder::Open { paths }).map(drop),
            (Guarding::Guarded, true) => self.data(DataOrder::Close { paths }).map(drop),
            _ => Ok(()),
        }
    }

    pub fn inspect_data(&self, wanted: WantedData) -> Result<Draft> {
        answer!(self, DataOrder::Inspect { wanted }, DataAnswer::Draft(draft) => draft)
    }

    pub fn revise_data(&self, draft: String, keep_levels: Vec<String>) -> Result<Draft> {
        answer!(self, DataOrder::Revise { draft, keep_levels }, DataAnswer::Draft(draft) => draft)
    }

    pub fn review_run(&self, run: Option<String>, rule: Rule) -> Result<RunReview> {
        answer!(self, DataOrder::Review { run, rule }, DataAnswer::Review(review) => review)
    }

    /// Its start in base64, and whether that is all of it.
    pub fn output(&self, run: String, sha256: Digest, rule: Rule) -> Result<(String, bool)> {
        answer!(self, DataOrder::Show { run, sha256, rule }, DataAnswer::Content { base64, is_whole } => (base64, is_whole))
    }

    pub fn release(&self, run: String, sha256: Digest, rule: Rule) -> Result<Released> {
        answer!(self, DataOrder::Release { run, sha256, rule }, DataAnswer::Released(released) => released)
    }

    /// `print` is given each piece of output in base64, and whether it is from standard error.
    pub fn run_on_data(&self, order: DataOrder, mut print: impl FnMut(&str, bool)) -> Result<Run> {
        for response in self.request(&Request::Data { order })? {
            let Response::Data { answer } = response? else { continue };
            match *answer {
                DataAnswer::Printed { is_error, base64 } => print(&base64, is_error),
                DataAnswer::Run(run) => return Ok(run),
                _ => {}
            }
        }
        Err(connection::gone())
    }
}
