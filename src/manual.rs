//! Makes the code in the README and in docs/ run as tests.

#[doc = include_str!("../README.md")]
struct Readme;

#[doc = include_str!("../docs/cancellation.md")]
struct Cancellation;

#[doc = include_str!("../docs/debugging.md")]
struct Debugging;

#[doc = include_str!("../docs/dispatcher.md")]
struct Dispatcher;

#[doc = include_str!("../docs/downloader.md")]
struct Downloader;

#[doc = include_str!("../docs/guide.md")]
struct Guide;

#[doc = include_str!("../docs/http.md")]
struct Http;

#[doc = include_str!("../docs/libraries.md")]
struct Libraries;

#[doc = include_str!("../docs/performance.md")]
struct Performance;

#[doc = include_str!("../docs/porting.md")]
struct Porting;
