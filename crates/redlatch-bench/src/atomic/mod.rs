//! Sales, transfers and all-or-nothing scripts, beside the usual recipes.

pub mod growth;
pub mod latency;
pub mod rates;
mod work;
