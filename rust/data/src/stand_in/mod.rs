//! The data dictionary that the researcher reviews, and the tables that are invented from it.

pub(crate) mod database;
pub(crate) mod dictionary;
pub(crate) mod draft;
pub(crate) mod invent;
mod own;
pub(crate) mod planting;
mod preview;
pub(crate) mod result;
