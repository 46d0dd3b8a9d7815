//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use turnwise::http::header::{self, HeaderName, HeaderValue};

/// Downloads many files at once, on one thread.
#[derive(Parser)]
#[command(name = "download", version, arg_required_else_help = true, after_help = AFTERWORD)]
pub struct Options {
    /// http or https URLs
    #[arg(value_name = "URL", required_unless_present_any = ["input", "demo"])]
    pub urls: Vec<String>,

    /// Read URLs from FILE, one to a line; - is standard input
    #[arg(short, long, value_name = "FILE")]
    pub input: Option<PathBuf>,

    /// Save into DIR, which is created if need be
    #[arg(short, long, default_value = ".")]
    pub dir: PathBuf,

    /// Save the one URL as FILE, which may be a pipe or a device; - is standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Download up to N files at once
    #[arg(short, long, value_name = "N", default_value = "8")]
    pub jobs: NonZeroUsize,

    /// Of those, download at most N from one host
    #[arg(long, value_name = "N")]
    pub per_host: Option<NonZeroUsize>,

    /// Continue partial files, and keep those that are whole and right
    #[arg(short = 'c', long = "continue")]
    pub resume: bool,

    /// Replace files that exist
    #[arg(long)]
    pub overwrite: bool,

    /// Try again up to N times after a fault that may pass
    #[arg(long, value_name = "N", default_value = "3")]
    pub retry: u32,

    /// Give up on making a connection after this long
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    pub connect_timeout: Duration,

    /// Give up on a connection that is silent for this long
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    pub stall_timeout: Duration,

    /// Give up on a URL after this long, retries included
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub max_time: Option<Duration>,

    /// Send a header, as in -H 'Accept: text/csv'
    #[arg(short = 'H', long = "header", value_name = "HEADER", value_parser = header)]
    pub headers: Vec<(HeaderName, HeaderValue)>,

    /// Trust the certificates in this PEM file instead of the system's
    #[arg(long, value_name = "FILE")]
    pub cacert: Option<PathBuf>,

    /// Print nothing but failures
    #[arg(short, long)]
    pub quiet: bool,

    /// What the thread does while every download waits
    #[arg(long, value_enum, default_value = "poll")]
    pub idle: Idle,

    /// Race the three ways of downloading against a local server; needs no network
    #[arg(long, exclusive = true)]
    pub demo: bool,

    /// For the demo, whose server no proxy could reach.
    #[arg(skip)]
    pub ignore_proxies: bool,
}

const AFTERWORD: &str = "\
Proxies come from http_proxy, https_proxy, all_proxy and no_proxy.
Exit status: 0 if all succeeded, 1 if any failed, 2 for wrong usage, 130 for Ctrl-C, 143 for SIGTERM.";

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Idle {
    /// Sleep until a socket is ready
    Poll,
    /// Try every socket again and again
    Spin,
}

impl From<Idle> for turnwise::Idle {
    fn from(idle: Idle) -> turnwise::Idle {
        match idle {
            Idle::Poll => turnwise::Idle::Poll,
            Idle::Spin => turnwise::Idle::Spin,
        }
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a number of seconds above zero")
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue), String> {
    let (name, value) = text.split_once(':').ok_or("expected `Name: value`")?;
    let name = HeaderName::try_from(name.trim()).map_err(|error| error.to_string())?;
    let value = HeaderValue::try_from(value.trim()).map_err(|error| error.to_string())?;
    let ours = [header::RANGE, header::IF_RANGE, header::CONTENT_LENGTH, header::TRANSFER_ENCODING];
    match ours.contains(&name) {
        true => Err(format!("`{name}` cannot be set: only whole files are downloaded")),
        false => Ok((name, value)),
    }
}
