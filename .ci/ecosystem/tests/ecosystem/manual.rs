//! The crate's own tests cannot compile these lines of its manual, so this package does.

#[test]
fn the_blocks_that_rustdoc_ignores_are_the_files_of_this_package() {
    let page = include_str!("../../../../docs/libraries.md");
    let blocks =
        page.split("```rust,ignore\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let files = [
        include_str!("../../src/postgres.rs"),
        include_str!("../../src/redis.rs"),
        include_str!("../../src/sqlite.rs"),
        include_str!("../../src/tokio_postgres.rs"),
        include_str!("../../src/async_redis.rs"),
        include_str!("../../src/tonic.rs"),
        include_str!("../../src/reqwest.rs"),
        include_str!("../../src/inside_tokio.rs"),
    ];
    assert_eq!(Vec::from_iter(blocks), files);
}
