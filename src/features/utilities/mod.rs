//! Stateless built-in tools, one in each file. To add a tool, copy `echo_ping.rs` and list it in `app.rs`.

mod calc_evaluate;
mod calculator;
mod docs_mega_schema;
mod echo_ping;
mod search_web;
mod web_search_client;

pub(crate) use calc_evaluate::CalcEvaluateTool;
pub(crate) use docs_mega_schema::DocsMegaSchemaTool;
pub(crate) use echo_ping::EchoPingTool;
pub(crate) use search_web::{SearchWebTool, is_web_search_enabled};
