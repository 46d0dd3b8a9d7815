//! When the client sends an HTTP/1 request again, and when it does not trust a kept connection.

use turnwise::http::Method;
use turnwise::try_map;

use super::*;

#[test]
fn what_has_come_on_an_idle_connection_while_the_thread_was_busy_is_no_answer() {
    for event in ["HTTP/1.1 408 Timeout\nContent-Length: 4\n\nlate", ""] {
        let first = RefCell::new(None);
        let talk = |number, stream: TcpStream| {
            read_head(&mut BufReader::new(&stream));
            say(&stream, FINE)?;
            if number > 0 {
                hang()
            } else {
                drop(first.replace(Some(stream)));
                Ok(())
            }
        };
        in_run(|| {
            with_raw_server(talk, |site| {
                let client = builder().build();
                text(client.get(&site.url("/")))?;
                settle();
                let kept = first.take().filter(|_| !event.is_empty());
                kept.iter().try_for_each(|stream| say(stream, event))?;
                std::thread::sleep(50 * MILLISECOND);
                let request = post(&site.url("/"), Body::from_reader(&b"once"[..]));
                assert_eq!(text(client.send(request))?, "fine");
                Ok(())
            })
        });
    }
}

#[test]
fn a_request_is_sent_again_only_once_however_many_kept_connections_have_died() {
    in_run(|| {
        let heads = scripted(&[&[FINE; 5][..], &["."; 2]].concat(), |site| {
            let client = builder().build();
            try_map(0..5, 5, |_| text(client.get(&site.url("/"))))?;
            let request = Client::request(Method::DELETE, &site.url("/"))?;
            assert_fails(client.send(request), Step::Response, "connection closed");
            Ok(())
        })?;
        assert_eq!((heads.len(), &heads[6][..8]), (7, "5 DELETE"));
        Ok(())
    });
}

#[test]
fn a_file_is_rewound_for_a_dead_connection_and_for_a_redirect() {
    let bodies = RefCell::new(Vec::new());
    let talk = |_, stream: TcpStream| {
        let mut reader = BufReader::new(&stream);
        loop {
            let mut body =
                vec![0; if read_head(&mut reader).starts_with("PUT") { 200_000 } else { 0 }];
            reader.read_exact(&mut body)?;
            bodies.borrow_mut().push(body);
            let count = bodies.borrow().len();
            match count {
                1 | 4 => say(&stream, FINE)?,
                3 => say(&stream, "HTTP/1.1 307 Moved\nLocation: /end\nContent-Length: 0\n\n")?,
                _ => return Ok(()),
            }
        }
    };
    in_run(|| {
        with_raw_server(talk, |site| {
            let (client, (file, bytes)) = (builder().build(), file_of(200_000)?);
            text(client.get(&site.url("/")))?;
            assert_eq!(text(client.send(Request::put(site.url("/")).body(file).unwrap()))?, "fine");
            assert!(bodies.borrow()[1..] == [&bytes[..]; 3]);
            Ok(())
        })
    });
}

#[test]
fn a_connection_that_has_answered_in_http_1_0_carries_no_later_stream() {
    let old = "HTTP/1.0 200 OK\nConnection: keep-alive\nContent-Length: 4\n\nfine";
    in_run(|| {
        let heads = scripted(&[old, &format!("{FINE}.")], |site| {
            let client = builder().build();
            text(client.get(&site.url("/")))?;
            drop(client.send(post(&site.url("/"), Body::from_reader(&b"text"[..]))));
            Ok(())
        })?;
        assert_has(&heads[1], "1 POST / HTTP/1.1");
        Ok(())
    });
}

#[test]
fn endless_interim_responses_are_cut_off() {
    let talk = |_, stream: TcpStream| {
        read_head(&mut BufReader::new(&stream));
        loop {
            say(&stream, &"HTTP/1.1 103 Early Hints\n\n".repeat(100))?;
        }
    };
    in_run(|| {
        with_raw_server(talk, |site| {
            assert_fails(
                builder().build().get(&site.url("/")),
                Step::Response,
                "more than 100 interim",
            );
            Ok(())
        })
    });
}
