//! Errors with a status, segments, queries, JSON, the client's verbs and the client as a service.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use axum::Router;
use axum::routing::post;
use serde_json::{Value, json};
use tower_service::Service;
use turnwise::http::{self, Method, RequestExt, ResponseExt, StatusCode};
use turnwise::{block_on, sleep};

use super::*;

#[derive(Debug, PartialEq, serde::Deserialize, serde::Serialize)]
struct Order {
    item: String,
    count: u8,
}

fn status_and_text(response: io::Result<Response<Body>>) -> io::Result<(u16, String)> {
    let response = response?;
    Ok((response.status().as_u16(), response.into_body().text()?))
}

#[test]
fn a_bound_server_takes_the_settings_of_the_one_below() {
    in_virtual_run(|| {
        let stop = Latch::new();
        let server = Server::bind("127.0.0.1:0")?.max_connections(1).grace(seconds(7));
        let (url, start) = (format!("http://{}/", server.local_addr()?), turnwise::time::now());
        scope(|scope| {
            let server = scope.spawn(|| server.stop_on(stop.clone()).serve(|_| hang().and(ok(""))));
            scope.spawn(|| builder().build().get(&url));
            sleep(SECOND)?;
            stop.set();
            server.join()?
        })?;
        assert_eq!(turnwise::time::now() - start, seconds(8));
        assert_kind(
            Server::bind("127.0.0.1:0")?.threads(0).serve(|_| ok("")),
            ErrorKind::InvalidInput,
        );
        Ok(())
    });
}

#[test]
fn a_handlers_error_chooses_the_status_and_tells_only_what_is_meant_for_the_client() {
    let handler = |request: Request<Body>| match request.uri().path() {
        "/plain" => Err(http::error(StatusCode::CONFLICT, "<b>taken</b>")),
        "/boxed" => {
            let boxed: Box<dyn std::error::Error + Send + Sync> =
                http::error(StatusCode::GONE, "gone").into();
            Err(io::Error::other(boxed))
        }
        "/late" => timeout(SECOND, || hang().and(ok(""))),
        "/unfit" => Err(http::error(StatusCode::CONTINUE, "secret")),
        "/upstream" => {
            Response::builder().status(401).body(Body::empty()).unwrap().error_for_status()
        }
        _ => Err(io::Error::other("secret")),
    };
    in_virtual_run(|| {
        with_handler(handler, |site| {
            for client in clients() {
                let ask = |path| status_and_text(client.get(&site.url(path))).unwrap();
                let answers = ["/plain", "/boxed", "/late", "/unfit", "/upstream", "/"].map(ask);
                let expected = [
                    (409, "<b>taken</b>"),
                    (410, "gone"),
                    (504, ""),
                    (500, ""),
                    (500, ""),
                    (500, ""),
                ];
                assert_eq!(answers, expected.map(|(status, text)| (status, text.into())));
                let head = client.head(&site.url("/plain"))?;
                let headers = ["content-type", "x-content-type-options", "content-length"];
                assert_eq!(
                    headers.map(|it| &head.headers()[it]),
                    ["text/plain; charset=utf-8", "nosniff", "12"]
                );
            }
            Ok(())
        })
    });
}

#[test]
fn segments_and_queries_are_decoded() {
    let request = |uri| Request::get(uri).body(()).unwrap();
    assert_eq!(
        request("//caf%C3%A9/a+b/%2F%ff/%zz/?x").segments(),
        ["café", "a+b", "/\u{fffd}", "%zz"]
    );
    assert!(request("/").segments().is_empty());
    let order: Order = request("/?count=2&other&item=a%26b+c").query().unwrap();
    assert_eq!(order, Order { item: "a&b c".into(), count: 2 });
    assert!(request("/").query::<BTreeMap<String, u8>>().unwrap().is_empty());
}

/// Sends requests to a handler that adds the query's order to the body's.
fn check_orders(site: &Site) -> io::Result<()> {
    for client in clients() {
        let ask =
            |query, body: &[u8]| status_and_text(client.post(&site.url(query), body)).unwrap();
        let (query, fine) = ("/?item=&count=1", br#"{"item": "tea", "count": 2}"#);
        let sum = (200, r#"{"item":"tea","count":3}"#.into());
        assert_eq!(ask(query, fine), sum);
        assert_eq!(ask(query, &[b"\xef\xbb\xbf", &fine[..], b"\r\n"].concat()), sum);
        let long = format!(r#"{{"count": "{}"}}"#, "é".repeat(1 << 20));
        for (query, body, words) in [
            ("/?item=", &fine[..], "the query is wrong: missing field `count`"),
            ("/?item=&count=x", fine, "the query is wrong: count: invalid digit"),
            (
                query,
                br#"{"item": "tea", "count": 300}"#,
                "JSON: count: invalid value: integer `300`",
            ),
            (query, b"", "EOF while parsing"),
            (query, &[&fine[..], b"{}"].concat(), "trailing characters"),
            (query, b"{\"item\": \"\xff\"}", "invalid unicode"),
            (query, long.as_bytes(), "count: invalid type: string"),
        ] {
            let (status, text) = ask(query, body);
            assert!(status == 400 && text.len() < 1000, "{status} {text}");
            assert_has(text, words);
        }
        assert_eq!(ask(query, &vec![b' '; (16 << 20) + 1]).0, 413);
        let response = client.post(&site.url(query), &fine[..])?;
        assert_eq!(response.headers()["content-type"], "application/json");
    }
    Ok(())
}

fn add_orders(request: Request<Body>) -> io::Result<Body> {
    let more = request.query::<Order>()?.count;
    let Order { item, count } = request.into_body().read_json()?;
    Body::json(&Order { item, count: count + more })
}

#[test]
fn bad_json_or_a_bad_query_is_a_400_that_says_what_is_wrong() {
    in_run(|| with_handler(|request| ok(add_orders(request)?), check_orders));
}

#[test]
fn an_axum_handler_gets_the_same_answers() {
    let handler = async |request: axum::extract::Request| {
        add_orders(request.map(Body::from_async)).map(Response::new).map_err(http::error_response)
    };
    let router = Router::new().route("/", post(handler));
    in_run(|| beside(|server| Server::new(server).serve_service(router), check_orders));
}

fn describe(request: Request<Body>) -> io::Result<Response<Body>> {
    if request.uri().path() == "/moved" {
        return Ok(Response::builder()
            .status(307)
            .header("location", "/")
            .body(Body::empty())
            .unwrap());
    }
    let (head, body) = request.into_parts();
    let kind = head.headers.get("content-type").map(|it| it.to_str().unwrap());
    let body = Body::json(&json!([head.method.as_str(), kind, body.text()?]))?;
    Ok(Response::builder().header("content-type", "text/x-given").body(body).unwrap())
}

#[test]
fn the_verbs_send_their_bodies_and_json_names_its_type_unless_one_is_given() {
    in_run(|| {
        with_handler(describe, |site| {
            let (client, url) = (builder().build(), site.url("/moved"));
            let mut typed = Client::request(Method::POST, &url)?.map(|_| Body::json(&1).unwrap());
            typed.headers_mut().insert("content-type", "given".try_into().unwrap());
            for (response, expected) in [
                (
                    client.post(&url, Body::json("a")?)?,
                    json!(["POST", "application/json", "\"a\""]),
                ),
                (client.send(typed)?, json!(["POST", "given", "1"])),
                (client.put(&url, "b")?, json!(["PUT", null, "b"])),
                (client.patch(&url, "c")?, json!(["PATCH", null, "c"])),
                (client.delete(&url)?, json!(["DELETE", null, ""])),
            ] {
                assert_eq!(response.headers()["content-type"], "text/x-given");
                assert_eq!(
                    response.error_for_status()?.into_body().read_json::<Value>()?,
                    expected
                );
            }
            assert_eq!(client.put(&url, &b"\xff"[..])?.status(), 400);
            Ok(())
        })
    });
}

#[test]
fn a_servers_nonsense_or_refusal_is_the_clients_error_with_its_step() {
    in_run(|| {
        let replies = [
            FINE,
            "HTTP/1.1 200 OK\nContent-Length: 0\n\n",
            "HTTP/1.1 503 No\nContent-Length: 0\n\n",
        ];
        let heads = scripted(&replies, |site| {
            let get = || builder().build().get(&site.url("/page?key=secret"));
            assert_fails(
                get()?.into_body().read_json::<u8>(),
                Step::ResponseBody,
                "not the expected JSON",
            );
            assert_fails(get()?.into_body().read_json::<u8>(), Step::ResponseBody, "EOF");
            let error = get()?.error_for_status().unwrap_err();
            let expected =
                format!("an error from {}: HTTP 503 Service Unavailable", site.url("/page"));
            assert_eq!(error.to_string(), expected);
            let details = Error::inside(&error).unwrap();
            assert_eq!(
                (details.status().map(u16::from), details.proxy_status()),
                (Some(503), None)
            );
            Ok(())
        });
        heads.map(drop)
    });
}

#[test]
fn bytes_obeys_the_limit_and_fails_for_a_body_that_is_cut_short() {
    assert_eq!(Body::from_reader(io::repeat(7).take(100_000)).bytes().unwrap(), vec![7; 100_000]);
    assert_kind(Body::from("four").limit(3).bytes(), ErrorKind::FileTooLarge);
    assert_kind(Body::from_reader(io::repeat(7)).limit(100_000).bytes(), ErrorKind::FileTooLarge);
    assert_kind(Body::from_sized_reader(&b"four"[..], 5).bytes(), ErrorKind::UnexpectedEof);
    assert_kind(Body::json(&BTreeMap::from([((1, 2), 3)])), ErrorKind::InvalidInput);
}

#[test]
fn as_a_service_the_client_takes_any_body_on_any_executor_and_a_drop_cancels_the_request() {
    let is_cancelled = Latch::new();
    let handler = |request: Request<Body>| match request.uri().path() {
        "/hang" => hang().inspect_err(|_| is_cancelled.set()).and(ok("")),
        _ => describe(request),
    };
    in_run(|| {
        with_handler(handler, |site| {
            let mut client = builder().only_http2().build();
            let foreign = Request::put(site.url("/")).body(axum::body::Body::from("x")).unwrap();
            let call = client.call(foreign);
            let elsewhere = turnwise::unblock(|| text(futures_lite::future::block_on(call)))?;
            assert_eq!(elsewhere?, r#"["PUT",null,"x"]"#);
            let ours = client.call(super::post(&site.url("/moved"), Body::json(&1)?));
            assert_eq!(text(block_on(ours)?)?, r#"["POST","application/json","1"]"#);
            let stuck = client.call(super::post(&site.url("/hang"), ""));
            assert_kind(timeout(200 * MILLISECOND, || block_on(stuck)?), ErrorKind::TimedOut);
            is_cancelled.wait()
        })
    });
}
