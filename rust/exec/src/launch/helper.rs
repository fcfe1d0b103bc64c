//! Running one of our own helper scripts in the sandbox.

use std::cell::RefCell;

use heartwood_sandbox::{Input, Job, Stream, Warden};

use crate::action::BoundedOutput;
use crate::launch::confinement::{Confinement, Exited};

/// Its answer, which is cut soon after `most_bytes`, and apart from that, its complaints.
pub(crate) async fn ask_helper(
    confinement: &Confinement,
    warden: Warden,
    (job, input): (&Job, &str),
    most_bytes: usize,
    stop: impl Future<Output = ()>,
) -> (Exited, Vec<u8>, String) {
    let (answer, said) = (RefCell::new(Vec::new()), RefCell::new(BoundedOutput::default()));
    let hear = |stream, bytes: &[u8]| match stream {
        Stream::Output if answer.borrow().len() <= most_bytes => answer.borrow_mut().extend(bytes),
        Stream::Output => {}
        Stream::Error => said.borrow_mut().push(bytes),
    };
    let ran = confinement.run(warden, job, Input::Bytes(input.as_bytes()), hear, stop).await;
    (ran, answer.into_inner(), said.into_inner().finish())
}
