use std::fs;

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
    // Each URL is compared with what is there, and one is then fetched.
    assert_eq!((folder.names().len(), server.requests().len()), (6, 6 + 6 + 1));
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

#[cfg(unix)] // Making a link takes a privilege on Windows, and Wine 8 makes none.
#[test]
fn a_link_is_never_written_through() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    fs::write(folder.path("precious"), "mine").unwrap();
    for link in ["f", "g.turnwise-part", "h.turnwise-resume"] {
        std::os::unix::fs::symlink("precious", folder.path(link)).unwrap();
    }
    let urls = ["f", "g", "h"].map(|name| server.url(name)).join(" ");
    folder.download(&format!("--overwrite {urls}")).exits(1).says("2 failed");
    folder.holds("precious", "mine").holds("h", "/h");
}

#[test]
fn two_runs_in_one_folder_leave_only_whole_files() {
    let server = Server::new(|request| {
        file(request, "\"v\"", &noise(1, [100, 600_000][request.path.len() % 2]))
    });
    let urls = Vec::from_iter((0..200).map(|number| server.url(&number.to_string()))).join(" ");
    for flag in ["", "-c"] {
        let folder = Folder::new();
        let runs = [(); 2].map(|()| {
            folder
                .command(&format!("-q {flag} {urls}"))
                .stderr(std::process::Stdio::null())
                .spawn()
                .unwrap()
        });
        drop(runs.map(finish));
        assert_eq!(folder.names().len(), 200, "{:?}", folder.names());
        folder.holds("5", noise(1, 100)).holds("50", noise(1, 600_000));
    }
}

#[test]
fn a_name_that_is_taken_meanwhile_leaves_no_partial_file() {
    for (rival, code, words) in [("theirs", 0, "already there"), ("theirz", 1, "differs")] {
        let folder = Folder::new();
        let path = folder.path("f");
        let server =
            Server::new(move |_| (fs::write(&path, rival).unwrap(), reply("200 OK", "theirs")).1);
        folder.download(&format!("-c {}", server.url("f"))).exits(code).says(words);
        assert_eq!(folder.holds("f", rival).names(), ["f"]);
    }
}

/// `.ci/downloads` tries a file system that ignores case.
#[test]
#[cfg(target_os = "linux")]
fn names_that_differ_in_case_stay_as_they_are_where_the_file_system_tells_them_apart() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    folder.download(&format!("{} {}", server.url("A.txt"), server.url("a.txt"))).exits(0);
    assert_eq!(folder.holds("a.txt", "/a.txt").names(), ["A.txt", "a.txt"]);
}

#[test]
fn a_file_is_found_in_a_folder_that_is_too_large_to_list() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    (0..300).for_each(|number| fs::write(folder.path(&number.to_string()), "mine").unwrap());
    folder.download(&format!("{} {}", server.url("7"), server.url("new"))).exits(1).says("exists");
    folder.holds("7", "mine").holds("new", "/new");
    assert_eq!(server.requests().len(), 1);
    folder.download(&format!("-c {}", server.url("7"))).exits(0);
    folder.holds("7", "mine").holds("7.1", "/7");
}

#[test]
#[cfg(windows)]
fn names_are_ones_that_windows_keeps_as_they_are_and_apart() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    let cut_at_space = format!("{}%20{}", "x".repeat(254), "y".repeat(20));
    let cases = [
        ("c%3Astream%3C%3E%22%7C%3F*", "c_stream______"),
        ("nul", "_nul"),
        ("Con%20.tar.gz", "_Con .tar.gz"),
        ("com1.txt", "_com1.txt"),
        ("LPT%C2%B2", "_LPT²"),
        ("com10", "com10"),
        ("end.", "end_"),
        ("end%20", "end_.1"),
        ("REPORT~1.TXT", "REPORT_1.TXT"),
        ("Twin.txt", "Twin.txt"),
        ("twin.TXT", "twin.TXT.1"),
        (&cut_at_space, &format!("{}_", "x".repeat(254))),
    ];
    folder.download(&cases.map(|(path, _)| server.url(path)).join(" ")).exits(0);
    for (path, name) in cases {
        assert!(folder.holds(name, format!("/{path}")).names().contains(&name.into()), "{name}");
    }
    assert_eq!(folder.names().len(), cases.len());
}

#[test]
fn a_partial_file_has_one_writer() {
    let folder = Folder::new();
    let server = Server::new(|request| file(request, "\"v\"", b"abcdef").short(2, Then::Hang));
    let mut child = folder.start(&server.url("f"), "f", 4);
    folder.download(&server.url("f")).exits(1).says("another download is writing");
    child.kill().and_then(|()| child.wait()).unwrap();
    folder.holds("f.turnwise-part", "abcd");
}
