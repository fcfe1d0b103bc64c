//! The project's files that the action has open, and whether anyone else writes to one meanwhile.
//!
//! inotify tells of each opening and closing, but not whose it is. The supervisor makes all of the
//! action's, so any beyond those are a stranger's. Where the count is in doubt, so is the file.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use rustix::fs::OFlags;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::resolve::Object;

#[derive(Default)]
pub(super) struct OpenFiles {
    /// Made when it is first needed.
    queue: Option<OwnedFd>,
    by_watch: HashMap<i32, OpenFile>,
    watches: HashMap<(u64, u64), i32>,
}

struct OpenFile {
    object: Object,
    count: Count,
}

#[derive(Default)]
struct Count {
    /// The action's descriptors for writing.
    writers: u32,
    /// All other descriptors, whoever has them.
    others: u32,
    /// Openings of the action's that are counted, and have yet to be heard of.
    announced: u32,
    has_stranger: bool,
    has_reader: bool,
    is_written: bool,
    is_readable: bool,
    /// A writer closed it while a stranger had it open, and may have been that stranger.
    is_in_doubt: bool,
    is_overwritten: bool,
}

pub(super) enum Closed {
    /// By the action alone, which left it so.
    Written(Metadata),
    Overwritten {
        was_readable: bool,
    },
}

impl OpenFiles {
    pub(super) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.queue.as_ref().map(AsFd::as_fd)
    }

    /// Whether a stranger's save could be read, or two closings be told as one, if they are not heard at once.
    pub(super) fn is_urgent(&self) -> bool {
        self.by_watch.values().any(|file| file.count.is_readable || file.count.writers > 1)
    }

    pub(super) fn has(&self, file: &Metadata) -> bool {
        self.watches.contains_key(&(file.dev(), file.ino()))
    }

    /// By the action, and by nobody else.
    pub(super) fn is_being_written(&self, file: &Metadata) -> bool {
        let watch = self.watches.get(&(file.dev(), file.ino()));
        watch.and_then(|watch| self.by_watch.get(watch)).is_some_and(
            |OpenFile { count, .. }| {
                count.is_written && !count.is_in_doubt && !count.is_overwritten
            },
        )
    }

    /// Counts a descriptor that has just been opened for the action. False if it cannot be watched.
    pub(super) fn add(&mut self, object: &Object, file: &Metadata, flags: OFlags) -> bool {
        let is_watched = self.has(file);
        let Some(OpenFile { count, .. }) = self.watch(object, file) else { return false };
        count.announced += u32::from(is_watched);
        count.is_readable |= !flags.contains(OFlags::WRONLY);
        if flags.intersects(OFlags::WRONLY | OFlags::RDWR) {
            (count.writers, count.is_written) = (count.writers + 1, true);
        } else {
            (count.others, count.has_reader) = (count.others + 1, true);
        }
        // Or the kernel would merge this opening with the next.
        self.listen();
        true
    }

    /// Opens it for the supervisor's own reading, which is no stranger's.
    pub(super) fn peek(&mut self, object: &Object) -> io::Result<File> {
        let (file, opened) = (object.handle.metadata()?, File::open(object.path())?);
        let watch = self.watches.get(&(file.dev(), file.ino()));
        if let Some(OpenFile { count, .. }) = watch.and_then(|watch| self.by_watch.get_mut(watch)) {
            (count.announced, count.others) = (count.announced + 1, count.others + 1);
            self.listen();
        }
        Ok(opened)
    }

    fn watch(&mut self, object: &Object, file: &Metadata) -> Option<&mut OpenFile> {
        let identity = (file.dev(), file.ino());
        if !self.watches.contains_key(&identity) {
            if self.queue.is_none() {
                self.queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
            }
            let (object, events) = (object.again().ok()?, WatchFlags::OPEN | WatchFlags::CLOSE);
            let watch = inotify::add_watch(self.queue.as_ref()?, object.path(), events).ok()?;
            self.watches.insert(identity, watch);
            self.by_watch.insert(watch, OpenFile { object, count: Count::default() });
        }
        self.by_watch.get_mut(&self.watches[&identity])
    }

    /// Says whether there was any news.
    fn listen(&mut self) -> bool {
        let Some(queue) = &self.queue else { return false };
        let mut buffer = [MaybeUninit::uninit(); 4 << 10];
        let (mut events, mut has_news) = (inotify::Reader::new(queue, &mut buffer), false);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                self.by_watch.values_mut().for_each(|file| file.count.is_overwritten = true);
            }
            if let Some(file) = self.by_watch.get_mut(&event.wd()) {
                file.count.hear(event.events());
                has_news = true;
            }
        }
        has_news
    }

    /// Stops watching the files that are closed, or with `is_over` all of them, and says what became
    /// of those that were written.
    pub(super) fn take_closed(&mut self, is_over: bool) -> Vec<(Object, Closed)> {
        if self.by_watch.is_empty() {
            return Vec::new();
        }
        self.listen();
        let is_done = |count: &Count| is_over || count.is_overwritten || count.is_closed();
        let done = self.by_watch.iter().filter(|(_, file)| is_done(&file.count));
        let looks: Vec<_> = done.map(|(watch, file)| (*watch, file.object.metadata())).collect();
        // A look counts only if nobody had opened the file before it was taken.
        if !looks.is_empty() && self.listen() && !is_over {
            return self.take_closed(false);
        }
        let mut closed = Vec::new();
        for (watch, look) in looks {
            let Some(OpenFile { object, count }) = self.by_watch.remove(&watch) else { continue };
            self.watches.retain(|_, other| *other != watch);
            let _ = self.queue.as_ref().map(|queue| inotify::remove_watch(queue, watch));
            let was_readable = count.is_readable && (count.has_reader || count.is_in_doubt);
            match look {
                _ if count.is_overwritten => {
                    closed.push((object, Closed::Overwritten { was_readable }))
                }
                Ok(now) if count.is_written && !count.is_in_doubt => {
                    closed.push((object, Closed::Written(now)))
                }
                _ => {}
            }
        }
        closed
    }
}

impl Count {
    fn is_closed(&self) -> bool {
        self.writers + self.others == 0
    }

    fn hear(&mut self, event: ReadFlags) {
        if event.contains(ReadFlags::OPEN) && self.announced > 0 {
            self.announced -= 1;
        } else if event.contains(ReadFlags::OPEN) {
            (self.others, self.has_stranger) = (self.others + 1, true);
        } else if event.contains(ReadFlags::CLOSE_NOWRITE) {
            self.others = self.others.saturating_sub(1);
            if self.others == 0 && !self.is_overwritten {
                (self.has_stranger, self.has_reader, self.is_in_doubt) = (false, false, false);
            }
        } else if event.contains(ReadFlags::CLOSE_WRITE) && self.writers == 0 {
            self.is_overwritten = true;
        } else if event.contains(ReadFlags::CLOSE_WRITE) {
            self.writers -= 1;
            self.is_in_doubt |= self.has_stranger;
        }
    }
}
