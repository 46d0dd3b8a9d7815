//! The client against an nginx that `.ci/http` has started.

use std::path::PathBuf;

use turnwise::{fs, try_map};

use super::*;

#[test]
#[ignore = "it needs the servers of .ci/http"]
fn three_thousand_files_get_across_its_goaways() {
    let setting = |name| std::env::var(name).unwrap();
    let (base, folder) = (setting("UPLOAD_URL"), PathBuf::from(setting("UPLOAD_FOLDER")));
    // The smaller are sent from memory, and the larger from their files.
    let sources = [1, 5_000, 70_000, 200_000].map(|length| {
        let (file, bytes) = (tempfile::NamedTempFile::new().unwrap(), noise(length as u64, length));
        std::fs::write(&file, &bytes).unwrap();
        (file, bytes)
    });
    let client = builder().build();
    let upload = |number: usize| {
        let (source, bytes) = &sources[number % sources.len()];
        let request = Request::put(format!("{base}/{number}")).body(fs::File::open(source)?);
        let response = client.send(request.unwrap())?;
        assert_eq!(
            (response.status().as_u16(), response.version()),
            (201, turnwise::http::Version::HTTP_2)
        );
        let saved = folder.join(number.to_string());
        assert!(fs::read(&saved)? == *bytes);
        fs::remove_file(saved)
    };
    in_run(|| try_map(0..3000, 50, upload).map(drop));
}
