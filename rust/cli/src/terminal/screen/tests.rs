use heartwood_protocol::{Action, ActionId, Pending, Preview, Risk, SandboxTier, SessionId};
use insta::assert_snapshot;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::style::Color;

use super::*;

struct Fixture {
    screen: Screen,
    view: View,
    terminal: Terminal<TestBackend>,
    folder: tempfile::TempDir,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut view = View::new(SessionId::default());
        view.sandbox = SandboxTier::Namespaces;
        Self {
            screen: Screen::new(&folder.path().canonicalize().unwrap(), "smollm3-3b", 80),
            view,
            terminal: Terminal::new(TestBackend::new(80, 24)).unwrap(),
            folder,
        }
    }

    fn propose(&mut self, previews: impl IntoIterator<Item = Preview>) {
        let action = |preview| Action {
            id: ActionId(1),
            tool: "terminal".to_owned(),
            arguments: serde_json::Value::Null,
            risk: Risk::Low,
            risk_reason: "changes only the project".to_owned(),
            preview,
        };
        self.view.status = Status::WaitingForReview;
        self.view.pending = Some(Pending {
            id: "set-0123456789ab".to_owned().try_into().unwrap(),
            actions: previews.into_iter().map(action).collect(),
            sandbox: SandboxTier::Namespaces,
        });
        self.screen.show_standing(&self.view);
    }

    fn press(&mut self, key: KeyCode) -> Option<Intent> {
        self.shown();
        self.screen.take(Event::Key(key.into()), Instant::now())
    }

    fn shown(&mut self) -> String {
        self.terminal.draw(|frame| self.screen.draw(frame, &self.view)).unwrap();
        self.terminal.backend().to_string()
    }
}

fn command(text: &str) -> Preview {
    Preview {
        title: "Run a command".to_owned(),
        command: Some(text.to_owned()),
        ..Preview::default()
    }
}

#[test]
fn a_review_has_a_coloured_diff_and_a_long_command_whole_behind_its_bar() {
    let mut fixture = Fixture::new();
    fixture.screen.print(&render::reply("I will count adults only.\u{1b}[2J"));
    let diff = "@@ -3,2 +3,2 @@\n import pandas\n-AGE = 0\n+AGE = 18\n".to_owned();
    let edit =
        Preview { title: "Edit count.py".to_owned(), diff: Some(diff), ..Preview::default() };
    fixture.propose([edit, command(&format!("echo 患者\t{}; rm -r results", " ".repeat(90)))]);
    assert_snapshot!(fixture.shown());
    let colour = |sign| {
        let cells = &fixture.terminal.backend().buffer().content;
        cells.windows(2).find(|two| two[0].symbol() == sign && two[1].symbol() == "A").unwrap()[1]
            .fg
    };
    assert_eq!([colour("-"), colour("+")], [Color::Indexed(1), Color::Indexed(2)]);
    assert!(fixture.screen.confirm_review_was_shown());
}

#[test]
fn a_long_review_is_shown_from_its_start_and_cannot_be_allowed_before_its_end() {
    let mut fixture = Fixture::new();
    fixture.propose([command(&(1..=30).map(|step| format!("step {step}\n")).collect::<String>())]);
    fixture.shown();
    assert!(!fixture.screen.confirm_review_was_shown());
    assert_snapshot!(fixture.shown());
    fixture.screen.print(&"help\n".repeat(30));
    fixture.press(KeyCode::End);
    fixture.shown();
    assert!(!fixture.screen.confirm_review_was_shown());
    fixture.press(KeyCode::PageDown);
    assert!(fixture.shown().contains("step 30"));
    assert!(fixture.screen.confirm_review_was_shown());
}

#[test]
fn a_review_behind_another_tab_or_in_a_tiny_window_has_not_been_shown() {
    let mut fixture = Fixture::new();
    fixture.press(KeyCode::BackTab);
    fixture.propose([command("true")]);
    assert!(fixture.shown().contains("wait for your review"));
    fixture.press(KeyCode::Tab);
    fixture.terminal.backend_mut().resize(30, 3);
    assert!(fixture.shown().contains("Make this window larger"));
    assert!(!fixture.screen.confirm_review_was_shown());
    fixture.terminal.backend_mut().resize(40, 12);
    assert_snapshot!(fixture.shown());
    assert!(fixture.screen.confirm_review_was_shown());
}

#[test]
fn a_paste_is_one_message_that_waits_for_enter() {
    let (mut fixture, began) = (Fixture::new(), Instant::now());
    let pasted = format!("Count:\r\n\tadults\r{}\u{202e}", "and children ".repeat(7));
    assert_eq!(fixture.screen.take(Event::Paste(pasted.clone()), began), None);
    assert_snapshot!(fixture.shown());
    let message = pasted.replace("\r\n", "\n").replace('\r', "\n");
    assert_eq!(fixture.press(KeyCode::Enter), Some(Intent::Send(message, began)));
}

#[test]
fn text_that_streams_in_is_followed_until_the_reader_scrolls_back() {
    let mut fixture = Fixture::new();
    (0..50).for_each(|number| fixture.screen.print(&format!("\nline {number};")));
    fixture.press(KeyCode::Up);
    fixture.screen.print(" and on");
    assert!(fixture.shown().contains("line 29;") && !fixture.shown().contains("and on"));
    fixture.press(KeyCode::End);
    assert!(fixture.shown().contains("line 49; and on"));
}

#[test]
fn files_are_browsed_and_shown_as_text() {
    let mut fixture = Fixture::new();
    let data = fixture.folder.path().join("data");
    std::fs::create_dir(&data).unwrap();
    std::fs::write(data.join("a.png"), b"\x89PNG\0").unwrap();
    std::fs::write(data.join("b\n.csv"), "\u{feff}id\r\n\u{1b}[31m1\r\n").unwrap();
    assert_eq!(fixture.press(KeyCode::Tab), Some(Intent::Refresh));
    fixture.screen.reread_files();
    for key in [KeyCode::Enter, KeyCode::Enter] {
        fixture.press(key);
    }
    assert!(fixture.shown().contains("hint:"));
    for key in [KeyCode::Left, KeyCode::Down, KeyCode::Down] {
        fixture.press(key);
    }
    assert_snapshot!(fixture.shown());
    fixture.press(KeyCode::Enter);
    assert!(fixture.shown().contains("│ <ESC>[31m1 "));
}
