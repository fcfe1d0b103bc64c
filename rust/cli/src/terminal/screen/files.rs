//! The Files view: a folder with one entry chosen, or a file to read.

use std::path::{Path, PathBuf};

use heartwood_project::files::ProjectPath;
use heartwood_protocol::{Listed, Result};
use ratatui::crossterm::event::KeyCode;

use super::page::Page;
use crate::terminal::render::{self, BOLD, DIM};
use crate::terminal::safe;

const LISTED: usize = 5000;

pub(super) struct Files {
    root: PathBuf,
    /// The names that lead from the project to what is shown.
    trail: Vec<String>,
    /// Empty while a file is shown.
    entries: Vec<Listed>,
    chosen: usize,
    pub page: Page,
}

impl Files {
    pub(super) fn new(root: &Path, width: u16) -> Self {
        let page = Page::of("", width);
        Self { root: root.to_owned(), trail: Vec::new(), entries: Vec::new(), chosen: 0, page }
    }

    /// False for a key that means nothing here.
    pub(super) fn take(&mut self, key: KeyCode) -> bool {
        let step = match key {
            KeyCode::Left | KeyCode::Backspace | KeyCode::Esc => {
                let left = self.trail.pop();
                self.reread();
                let found =
                    self.entries.iter().position(|entry| Some(&entry.name) == left.as_ref());
                self.choose(found.unwrap_or(0));
                return true;
            }
            KeyCode::Enter | KeyCode::Right => {
                if let Some(entry) = self.entries.get(self.chosen) {
                    self.trail.push(entry.name.clone());
                    self.chosen = 0;
                    self.reread();
                    self.page.show_from(0);
                }
                return true;
            }
            _ if self.entries.is_empty() => return false,
            KeyCode::Home => isize::MIN,
            KeyCode::End => isize::MAX,
            KeyCode::Up => -1,
            KeyCode::Down => 1,
            KeyCode::PageUp => -self.page.leaf(),
            KeyCode::PageDown => self.page.leaf(),
            _ => return false,
        };
        self.choose(self.chosen.saturating_add_signed(step));
        true
    }

    pub(super) fn reread(&mut self) {
        self.entries.clear();
        match self.read() {
            Ok(None) => self.list(),
            Ok(Some(text)) => self.show(&text),
            Err(error) => self.show(&render::diagnostic(&error, true)),
        }
    }

    /// `None` for a folder with something in it.
    fn read(&mut self) -> Result<Option<String>> {
        let found = ProjectPath::resolve(&self.root, &self.path())?;
        if found.is_folder() {
            self.entries = found.list(LISTED)?;
            return Ok(self.entries.is_empty().then(|| "This folder is empty.\n".to_owned()));
        }
        let excerpt = found.excerpt(render::SHOWN_BYTES)?;
        let lines = excerpt.text.lines().map(|line| render::barred(line, anstyle::Style::new()));
        let note = (!excerpt.is_whole).then(|| render::warning(render::CUT_SHORT));
        Ok(Some(lines.chain(note).collect()))
    }

    fn choose(&mut self, index: usize) {
        if !self.entries.is_empty() {
            self.chosen = index;
            self.list();
            // The heading is line 0, and comes into view with the first entry.
            self.page.reveal(self.chosen + usize::from(self.chosen > 0));
        }
    }

    fn list(&mut self) {
        self.chosen = self.chosen.min(self.entries.len() - 1);
        let line = |(index, entry)| match index == self.chosen {
            true => format!("{BOLD}> {}{BOLD:#}\n", render::listed(entry).trim_end()),
            false => format!("  {}", render::listed(entry)),
        };
        let more =
            (self.entries.len() + 1 >= LISTED).then(|| format!("{DIM}There may be more.{DIM:#}\n"));
        self.show(&self.entries.iter().enumerate().map(line).chain(more).collect::<String>());
    }

    fn show(&mut self, text: &str) {
        let path = if self.trail.is_empty() { "The project".to_owned() } else { self.path() };
        self.page.replace(&format!("{BOLD}{}{BOLD:#}\n{text}", safe::line(&path)));
    }

    fn path(&self) -> String {
        if self.trail.is_empty() { ".".to_owned() } else { self.trail.join("/") }
    }
}
