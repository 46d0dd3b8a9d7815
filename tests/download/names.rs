use std::fs;
use std::os::unix::fs::symlink;

use crate::server::*;
use crate::support::*;

#[test]
fn a_name_is_one_plain_file_from_the_url_as_given() {
    let server = Server::new(|request| match &*request.path {
        "/moved" => reply("302 Found\nLocation: /elsewhere", ""),
        _ => reply("200 OK\nContent-Disposition: attachment; filename=../../evil", "x"),
    });
    for (path, name) in [
        ("dir/file.txt?query=/a/b#part", "file.txt"),
        ("two%20words%C3%A9", "two wordsé"),
        ("", "index.html"),
        ("dir/?page=2", "index.html"),
        ("dir/%2e%2e", "index.html"),
        ("..%2F..%2Fup", ".._.._up"),
        ("a%00b%1B%0A%5C%FF%E2%80%AEc", "a_b_____c"),
        ("moved", "moved"),
    ] {
        let folder = Folder::new();
        folder.download(&server.url(path)).exits(0);
        assert_eq!(folder.names(), [name]);
    }
}

#[test]
fn equal_names_are_numbered_in_input_order_and_avoid_temporary_files() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    let paths = ["a/f", "b/f", "f.1", "f.turnwise-part", "c/f", "f.turnwise-resume"];
    let names = ["f", "f.1", "f.1.1", "f.turnwise-part.1", "f.2", "f.turnwise-resume.1"];
    let urls = paths.map(|path| server.url(path)).join(" ");
    folder.download(&urls).exits(0).says(&format!("f.1 (4 B) for {}", server.url("b/f")));
    fs::remove_file(folder.path("f.1")).unwrap();
    folder.download(&format!("-c {urls}")).exits(0);
    assert_eq!((folder.names().len(), server.requests().len()), (6, 7));
    for (name, path) in names.iter().zip(paths) {
        folder.holds(name, format!("/{path}"));
    }
}

#[test]
fn long_names_fit_stay_apart_and_keep_their_extension() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    let (long, longest) = ("é".repeat(200), "x".repeat(255));
    let paths =
        [format!("{long}1.tar.gz"), format!("{long}2.tar.gz"), longest.clone(), "x".repeat(254)];
    folder.download(&paths.map(|path| server.url(&path)).join(" ")).exits(0);
    let names = folder.holds(&longest, format!("/{longest}")).names();
    assert!(
        names[2].ends_with("é.tar.gz.1") && names[3].ends_with("é.tar.gz") && names.len() == 4,
        "{names:?}"
    );
}

#[test]
fn nothing_is_overwritten_without_leave() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    fs::write(folder.path("f"), "mine").unwrap();
    folder.download(&server.url("f")).exits(1).says("--overwrite");
    folder.holds("f", "mine").download(&format!("--overwrite {}", server.url("f"))).exits(0);
    folder.holds("f", "/f");
}

#[test]
fn a_file_that_appears_meanwhile_is_kept_too() {
    let folder = Folder::new();
    let path = folder.path("f");
    let server =
        Server::new(move |_| (fs::write(&path, "mine").unwrap(), reply("200 OK", "theirs")).1);
    folder.download(&server.url("f")).exits(1).says("exists");
    for name in folder.holds("f", "mine").names() {
        fs::remove_file(folder.path(&name)).unwrap();
    }
    folder.download(&format!("--overwrite {}", server.url("f"))).exits(0);
    assert_eq!(folder.holds("f", "theirs").names(), ["f"]);
}

#[test]
fn a_link_is_never_written_through() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    fs::write(folder.path("precious"), "mine").unwrap();
    for link in ["f", "g.turnwise-part", "h.turnwise-resume"] {
        symlink("precious", folder.path(link)).unwrap();
    }
    let urls = ["f", "g", "h"].map(|name| server.url(name)).join(" ");
    folder.download(&format!("--overwrite {urls}")).exits(1).says("2 failed");
    folder.holds("precious", "mine").holds("h", "/h");
}
