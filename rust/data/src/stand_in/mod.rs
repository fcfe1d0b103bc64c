//! The tables that are invented from a profile, and the draft that the researcher accepts.

pub(crate) mod draft;
pub(crate) mod invent;
