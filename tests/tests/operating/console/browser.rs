//! As much of a browser as these tests need: one cookie, and a page's text.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpStream};
use std::os::fd::AsRawFd;

use bobbin_tests::{Node, PATIENCE, secure, wait_for};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, SockaddrIn, bind, connect, socket};

#[derive(Clone)]
pub struct Browser {
    to: SocketAddr,
    /// Any address of the loopback network.
    pub from: Ipv4Addr,
    pub host: &'static str,
    /// Whole lines.
    pub headers: &'static str,
    cookie: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    head: String,
    pub body: String,
}

impl Browser {
    pub fn new(node: &Node) -> Browser {
        let (to, from) = ((Ipv4Addr::LOCALHOST, node.admin_address().port()).into(), Ipv4Addr::LOCALHOST);
        Browser { to, from, host: "localhost", headers: "", cookie: String::new() }
    }

    #[track_caller]
    pub fn signed_in(mut self, user: &str) -> Browser {
        let reply = self.sign_in(user, &secure::password(user));
        assert_eq!((reply.status, reply.header("location")), (303, Some("./")), "{}", reply.text());
        self
    }

    pub fn sign_in(&mut self, user: &str, password: &str) -> Reply {
        self.post("/login", &format!("user={}&password={}", encoded(user), encoded(password)))
    }

    pub fn post(&mut self, path: &str, form: &str) -> Reply {
        let reply = Reply::read(self.begin("POST", path, form));
        if let Some(cookie) = reply.header("set-cookie") {
            self.cookie = cookie.split(';').next().unwrap().to_owned();
        }
        reply
    }

    pub fn get(&self, path: &str) -> Reply {
        Reply::read(self.begin("GET", path, ""))
    }

    /// The text of a page that must be there. On a crowded machine the console may give up on a broker, and say so.
    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        let is_late = |reply: &Reply| reply.status == 503 || reply.body.contains("This page is incomplete");
        let reply = wait_for(&format!("all of {path}"), || Some(self.get(path)).filter(|reply| !is_late(reply)));
        assert_eq!(reply.status, 200, "{path}: {}", reply.text());
        reply.text()
    }

    #[track_caller]
    pub fn await_text(&self, path: &str, text: &str) -> String {
        wait_for(&format!("{path} to show {text:?}"), || Some(self.get(path).text()).filter(|page| page.contains(text)))
    }

    /// Sends a request, and does not wait for its reply.
    pub fn begin(&self, method: &str, path: &str, body: &str) -> TcpStream {
        let SocketAddr::V4(to) = self.to else { panic!("the admin listener is on 127.0.0.1") };
        let own = socket(AddressFamily::Inet, SockType::Stream, SockFlag::SOCK_CLOEXEC, None).unwrap();
        bind(own.as_raw_fd(), &SockaddrIn::from(SocketAddrV4::new(self.from, 0))).unwrap();
        connect(own.as_raw_fd(), &SockaddrIn::from(to)).unwrap();
        let (mut stream, Browser { host, headers, cookie, .. }, length) = (TcpStream::from(own), self, body.len());
        let request = format!(
            "{method} {path} HTTP/1.1\r\nHost: {host}\r\n{headers}Cookie: other=é; {cookie}\r\n\
             Content-Length: {length}\r\nConnection: close\r\n\r\n{body}"
        );
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }
}

impl Reply {
    fn read(mut stream: TcpStream) -> Reply {
        let mut whole = String::new();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.read_to_string(&mut whole).unwrap();
        let (head, body) = whole.split_once("\r\n\r\n").unwrap();
        Reply { status: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// The words outside tags, one space apart.
    pub fn text(&self) -> String {
        let outside = self.body.split('<').map(|part| part.split_once('>').map_or(part, |(_, text)| text));
        outside.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
    }

    pub fn leads_to_login(&self) -> bool {
        (self.status, self.header("location"), self.body.as_str()) == (303, Some("login"), "")
    }
}

pub fn encoded(text: &str) -> String {
    text.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

#[track_caller]
pub fn assert_shows(page: &str, text: &str) {
    assert!(page.contains(text), "no {text:?} in:\n{page}");
}

#[track_caller]
pub fn assert_hides(page: &str, text: &str) {
    assert!(!page.contains(text), "{text:?} is in:\n{page}");
}
