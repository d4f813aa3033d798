//! Java's login configuration, in a file or in `sasl.jaas.config`.
//!
//! ```text
//! KafkaServer {                                      // a section; the setting holds just one entry
//!     org.example.LoginModule required key="value";  // an entry
//! };
//! ```
//!
//! Any word of it may be a password, so errors give a line and quote nothing.

mod tokens;

use std::borrow::Cow;
use std::collections::HashMap;

use self::tokens::{Token, Tokens};
use super::Mechanism;
use crate::{ConfigError, Properties};

pub(super) const KEY: &str = "sasl.jaas.config";

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

/// The file that `-Djava.security.auth.login.config` names.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct File(HashMap<String, Section>);

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Section(Vec<Entry>);

#[derive(Clone, PartialEq, Eq)]
struct Entry {
    module: String,
    options: Properties,
}

impl File {
    /// `${name}` in a value stands for one of `system`, Java's system properties.
    pub fn parse(text: &str, system: &Properties) -> Result<File, String> {
        let mut tokens = Tokens::new(text);
        let mut sections = HashMap::new();
        while tokens.peek()?.is_some() {
            let name = tokens.text("the name of a section")?;
            tokens.expect('{')?;
            let mut entries = Vec::new();
            while tokens.peek()? != Some(Token::Mark('}')) {
                entries.push(Entry::parse(&mut tokens, Some(system))?);
            }
            if sections.insert(name, Section(entries)).is_some() {
                return Err(tokens.error("an earlier section has the same name as the one that ends here"));
            }
            tokens.expect('}')?;
            tokens.expect(';')?;
        }
        Ok(File(sections))
    }

    /// `<listener>.KafkaServer`, or else `KafkaServer`.
    pub fn server(&self, listener: &str) -> Option<&Section> {
        self.0.get(&format!("{}.KafkaServer", listener.to_lowercase())).or_else(|| self.0.get("KafkaServer"))
    }

    pub fn client(&self) -> Option<&Section> {
        self.0.get("KafkaClient")
    }
}

impl Section {
    /// The setting if there is one, or else the section of the file.
    pub(super) fn in_force<'a>(
        settings: &Properties,
        of_file: Option<&'a Section>,
    ) -> Result<Cow<'a, Section>, ConfigError> {
        match settings.text(KEY) {
            Some(text) => Section::parse(text).map(Cow::Owned).map_err(|problem| ConfigError::new(KEY, problem)),
            None => Ok(of_file.map(Cow::Borrowed).unwrap_or_default()),
        }
    }

    fn parse(text: &str) -> Result<Section, String> {
        let mut tokens = Tokens::new(text);
        let entry = Entry::parse(&mut tokens, None)?;
        if tokens.peek()?.is_some() {
            return Err(tokens.error("only one login module may be given"));
        }
        if Mechanism::ALL.iter().all(|mechanism| mechanism.login_module() != entry.module) {
            let name = if entry.module.ends_with("LoginModule") { &entry.module } else { "this login module" };
            return Err(format!(
                "{} is not supported: use Kafka's PlainLoginModule, ScramLoginModule or OAuthBearerLoginModule",
                name.escape_debug()
            ));
        }
        Ok(Section(vec![entry]))
    }

    /// The options of each entry that names the mechanism's login module.
    pub(super) fn entries_for(&self, mechanism: Mechanism) -> impl Iterator<Item = &Properties> {
        self.0.iter().filter(move |entry| entry.module == mechanism.login_module()).map(|entry| &entry.options)
    }
}

impl Entry {
    fn parse(tokens: &mut Tokens, system: Option<&Properties>) -> Result<Entry, String> {
        let module = tokens.text("the class of a login module")?;
        let flag = tokens.text("`required`")?;
        if !FLAGS.iter().any(|known| known.eq_ignore_ascii_case(&flag)) {
            return Err(tokens.error("expected `required` after the class of the login module"));
        }
        let mut options = Properties::default();
        while tokens.peek()? != Some(Token::Mark(';')) {
            let option = tokens.text("an option or `;`")?;
            tokens.expect('=')?;
            let mut value = tokens.text("a value in quotes")?;
            if let Some(system) = system {
                value = expand(&value, system).ok_or_else(|| tokens.error("no -D option sets this ${property}"))?;
            }
            options.set(option, value);
        }
        tokens.expect(';')?;
        Ok(Entry { module, options })
    }
}

fn expand(mut rest: &str, system: &Properties) -> Option<String> {
    let mut expanded = String::new();
    while let Some((before, opened)) = rest.split_once("${")
        && let Some((name, after)) = opened.split_once('}')
    {
        expanded += before;
        expanded += if name == "/" { name } else { system.get(name)? };
        rest = after;
    }
    Some(expanded + rest)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";

    fn option(section: &Section, name: &str) -> Option<String> {
        section.entries_for(Mechanism::Plain).next()?.get(name).map(str::to_owned)
    }

    #[test]
    fn values_are_read_as_java_reads_them() {
        let cases = [
            (r#""a b;c=d""#, "a b;c=d"),
            (r#"'say "hi"'"#, r#"say "hi""#),
            (r#""q\"b\\t\tx\101\q""#, "q\"b\\t\txAq"),
            (r#""\477""#, "'7"),
            (r#""http://host/*""#, "http://host/*"),
            ("bare-word_1.x", "bare-word_1.x"),
            (r#"/* why */ "${kept}""#, "${kept}"),
            (r#""""#, ""),
        ];
        for (written, meant) in cases {
            let section = Section::parse(&format!("{PLAIN} REQUIRED \"a@b\" = {written};")).unwrap();
            assert_eq!(option(&section, "a@b").as_deref(), Some(meant), "{written}");
        }
    }

    #[test]
    fn a_listener_has_its_own_section_or_the_common_one() {
        let text = format!(
            "// users\nKafkaServer {{ com.sun.Krb5LoginModule optional debug=true; {PLAIN} required who=all; }};\n\
             inside.KafkaServer {{\n {PLAIN} required\n who=\"${{node}}${{/}}x\";\n}};\n\
             KafkaClient {{ {PLAIN} required who=tool; }};"
        );
        let file = File::parse(&text, &[("node", "n1")].into_iter().collect()).unwrap();
        assert_eq!(option(file.server("INSIDE").unwrap(), "who").unwrap(), "n1/x");
        assert_eq!(option(file.server("OUTSIDE").unwrap(), "who").unwrap(), "all");
        assert_eq!(option(file.client().unwrap(), "who").unwrap(), "tool");
    }

    #[test]
    fn errors_give_the_line_and_never_a_password() {
        let cases = [
            ("A {\n M required p=\"hunter2\"\n};", "line 3: expected an option or `;`"),
            ("A {\n M required p=\"x\" hunter2;\n};", "line 2: expected `=`"),
            ("A {\n M hunter2;\n};", "line 2: expected `required` after the class of the login module"),
            ("A {\n M required p=\"hunter2;\n};", "line 2: a quote is not closed"),
            ("A {\n M required p=\"${hunter2}\";\n};", "line 2: no -D option sets this ${property}"),
            ("A { };\n/* hunter2", "line 2: a comment is not closed"),
            ("A { };\nA { };", "line 2: an earlier section has the same name as the one that ends here"),
            ("A { }", "line 1: expected `;`"),
        ];
        for (text, error) in cases {
            assert_eq!(File::parse(text, &Properties::default()).err().as_deref(), Some(error));
        }
    }

    #[test]
    fn the_setting_holds_one_module_that_we_know() {
        let error = |text: &str| Section::parse(text).err().unwrap();
        assert!(error(&format!("{PLAIN} required; {PLAIN} required;")).contains("only one"));
        assert!(error("com.sun.security.auth.module.Krb5LoginModule required;").contains("Krb5LoginModule is not"));
    }

    proptest! {
        #[test]
        fn any_password_survives_quoting(password in any::<String>()) {
            let written = password.replace('\\', r"\\").replace('"', "\\\"");
            let section = Section::parse(&format!("{PLAIN} required password=\"{written}\";")).unwrap();
            prop_assert_eq!(option(&section, "password"), Some(password));
        }

        #[test]
        fn broken_text_is_an_error_with_a_line(text in r#"A \{ M required ([a7é={};"'\\/*$ \n]){0,20}"#) {
            if let Err(error) = File::parse(&text, &Properties::default()) {
                prop_assert!(error.starts_with("line "));
            }
        }
    }
}
