//! The web console, over HTTP. The client suite `console` shows it to a real browser.

mod browser;
mod guards;
mod logins;
mod pages;
