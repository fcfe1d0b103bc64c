//! Styled text that grows at its end, wraps and scrolls.
//!
//! Nothing is cut off at the edge, and a row that continues a line keeps that line's indent, and
//! has a broken bar for its bar. So a long line of a model's cannot reach the margin, where
//! Heartwood's own words stand, and one long command does not look like two.

use anstream::adapter::WinconBytes;
use anstyle::{Ansi256Color, Effects};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span, StyledGrapheme};
use unicode_width::UnicodeWidthStr;

pub(super) const TAB: &str = "    ";

/// A line's indent and bar, as far as a next row repeats them.
const MOST_MARGIN: usize = 8;

pub(super) struct Page {
    /// With the escape codes of `render`. The last has not been ended.
    lines: Vec<String>,
    rows: Vec<Line<'static>>,
    /// The first row of each line.
    starts: Vec<usize>,
    width: u16,
    height: usize,
    /// The first row on screen. `None` follows the end.
    top: Option<usize>,
}

impl Page {
    pub(super) fn new(width: u16) -> Self {
        Self {
            lines: vec![String::new()],
            rows: Vec::new(),
            starts: vec![0],
            width,
            height: 1,
            top: None,
        }
    }

    /// One to be read from its start.
    pub(super) fn of(text: &str, width: u16) -> Self {
        let mut page = Self { top: Some(0), ..Self::new(width) };
        page.push(text);
        page
    }

    /// Keeps the place on screen.
    pub(super) fn replace(&mut self, text: &str) {
        *self = Self { top: Some(self.top()), height: self.height, ..Self::of(text, self.width) };
    }

    pub(super) fn push(&mut self, text: &str) {
        let first = self.last_line();
        let text = std::mem::take(&mut self.lines[first]) + text;
        self.lines.splice(first.., text.split('\n').map(str::to_owned));
        self.wrap_from(first);
    }

    pub(super) fn last_line(&self) -> usize {
        self.lines.len() - 1
    }

    /// Whether the row just before this line is on screen.
    pub(super) fn shows_up_to(&self, line: usize) -> bool {
        (self.top() + 1..=self.top() + self.height).contains(&self.starts[line])
    }

    pub(super) fn rows_below(&self) -> usize {
        self.rows.len().saturating_sub(self.top() + self.height)
    }

    pub(super) fn show_from(&mut self, line: usize) {
        self.top = Some(self.starts[line]);
    }

    /// Scrolls no more than it must.
    pub(super) fn reveal(&mut self, line: usize) {
        let end = self.starts.get(line + 1).copied().unwrap_or(self.rows.len());
        self.top = Some(self.top().max(end.saturating_sub(self.height)).min(self.starts[line]));
    }

    pub(super) fn follow(&mut self) {
        self.top = None;
    }

    pub(super) fn scroll(&mut self, rows: isize) {
        let top = self.top().saturating_add_signed(rows);
        self.top = (top + self.height < self.rows.len()).then_some(top);
    }

    /// A screenful, less a row to read on from.
    pub(super) fn leaf(&self) -> isize {
        self.height.saturating_sub(1).max(1).cast_signed()
    }

    pub(super) fn draw(&mut self, area: Rect, buffer: &mut Buffer) {
        self.height = area.height.into();
        if self.width != area.width {
            let line = self.top.map(|top| self.starts.partition_point(|start| *start <= top) - 1);
            self.width = area.width;
            self.wrap_from(0);
            self.top = line.map(|line| self.starts[line]);
        }
        for (row, area) in self.rows[self.top()..].iter().zip(area.rows()) {
            buffer.set_line(area.x, area.y, row, area.width);
        }
    }

    fn top(&self) -> usize {
        self.top.unwrap_or(usize::MAX).min(self.rows.len().saturating_sub(self.height))
    }

    fn wrap_from(&mut self, first: usize) {
        self.rows.truncate(self.starts[first]);
        self.starts.truncate(first);
        for (index, line) in self.lines.iter().enumerate().skip(first) {
            self.starts.push(self.rows.len());
            if index < self.lines.len() - 1 || !line.is_empty() {
                self.rows.extend(wrap(&styled(line), self.width.into()));
            }
        }
    }
}

fn styled(line: &str) -> Line<'static> {
    let span = |(style, text): (anstyle::Style, String)| {
        let mut ours = Style::new();
        if let Some(anstyle::Color::Ansi(colour)) = style.get_fg_color() {
            ours = ours.fg(Color::Indexed(Ansi256Color::from_ansi(colour).0));
        }
        let effects = [(Effects::BOLD, Modifier::BOLD), (Effects::DIMMED, Modifier::DIM)];
        for (effect, modifier) in effects {
            ours.add_modifier.set(modifier, style.get_effects().contains(effect));
        }
        Span::styled(text, ours)
    };
    WinconBytes::new().extract_next(line.replace('\t', TAB).as_bytes()).map(span).collect()
}

/// Breaks after a space where there is one, and drops none.
fn wrap(line: &Line, width: usize) -> Vec<Line<'static>> {
    let cells: Vec<_> = line.styled_graphemes(Style::new()).collect();
    let indent = cells.iter().take(MOST_MARGIN).take_while(|cell| cell.symbol == " ").count();
    let is_barred = cells.len() > indent + 2 && cells[indent].symbol == "│";
    let (margin, mut rest) = cells.split_at(indent + if is_barred { 2 } else { 0 });
    let (mut rows, mut margin) = (Vec::new(), margin.to_vec());
    while rows.is_empty() || !rest.is_empty() {
        let mut used = margin.len();
        let fitting = rest.iter().take_while(|cell| {
            used += cell.symbol.width();
            used <= width
        });
        let fitting = fitting.count().max(1).min(rest.len());
        let space = rest[..fitting].iter().rposition(|cell| cell.symbol == " ");
        let taken = space
            .filter(|at| fitting < rest.len() && *at > fitting / 2)
            .map_or(fitting, |at| at + 1);
        rows.push([&margin, &rest[..taken]].into_iter().flat_map(spans).collect());
        if is_barred {
            margin[indent].symbol = "┆";
        }
        rest = &rest[taken..];
    }
    rows
}

fn spans<'a>(cells: &'a [StyledGrapheme]) -> impl Iterator<Item = Span<'static>> + 'a {
    let span = |run: &[StyledGrapheme]| {
        Span::styled(run.iter().map(|cell| cell.symbol).collect::<String>(), run[0].style)
    };
    cells.chunk_by(|a, b| a.style == b.style).map(span)
}
