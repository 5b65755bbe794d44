//! End-to-end tests that use real gateway processes and sockets. Each file covers one behaviour.

#![cfg(test)]
#![expect(clippy::disallowed_methods, reason = "the gateway under test runs on the system clock")]

mod support;

mod bridge;
mod calc;
mod child_processes;
mod config;
mod config_schema;
mod context;
mod demo;
mod engines;
mod hardening;
mod http;
mod import;
mod init;
mod invalid_input;
mod jwt;
mod keys;
mod lean;
mod lock;
mod log_ledger;
mod modern;
mod openapi;
mod openapi_guards;
mod projects;
mod prompts_and_resources;
mod redaction;
mod relay;
mod rest_description;
mod revisions;
mod rules;
mod search;
mod search_web;
mod secrets;
mod stdio;
mod store;
mod streaming;
mod telemetry;
mod upstream_errors;
