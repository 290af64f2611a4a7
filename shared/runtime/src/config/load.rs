//! From a file's bytes and the environment to a [`Config`].

use std::path::Path;

use config::{Environment, File, FileFormat};
use culvert_model::Fault;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::validate::Invalid;
use super::{Config, Database};

const DEFAULT_FILE: &str = "culvert.toml";
const REMEDY: &str = "See docs/configuration.md";

/// Each can be read from a file instead, which `KEY_file` names.
const SECRETS: [&str; 8] =
    ["alertmanager", "dead_man_url", "password", "secret", "token", "url", "username", "webhook"];

/// Tables whose keys are the user's own names.
const KEEP_CASE: [&str; 2] = ["columns", "metrics"];

impl Config {
    /// Reads `file`, or `culvert.toml` if there is one, and then the environment.
    pub fn load(file: Option<&Path>) -> Result<Config, Fault> {
        let file = file.or(Some(Path::new(DEFAULT_FILE)).filter(|file| file.exists()));
        let text = file.map(read).transpose()?.unwrap_or_default();
        let at = |offset: usize, message: &str| {
            let line = 1 + text[..offset].matches('\n').count();
            let file = file.unwrap_or(Path::new(DEFAULT_FILE)).display();
            Fault::fatal(format_args!("{file}:{line}: {}", without_values(message)), REMEDY)
        };
        // The parser's own report quotes the line, which may hold a password.
        let in_file =
            |error: toml::de::Error| at(error.span().map_or(0, |span| span.start), error.message());

        let mut document = DeTable::parse(&text).map_err(in_file)?;
        fold_keys(document.get_mut(), false).map_err(|(offset, why)| at(offset, &why))?;
        // Checked alone first, while its lines are still known.
        Config::deserialize(Deserializer::from(document.clone())).map_err(in_file)?;
        let settings =
            toml::Table::deserialize(Deserializer::from(document.clone())).map_err(in_file)?;

        let mut config = with_environment(&settings, overrides()?).map_err(|error| {
            Fault::fatal(
                without_values(&error.to_string()),
                "Correct that CULVERT_<SECTION>__<KEY> variable",
            )
        })?;
        for (name, profile) in culvert_decode::shipped_profiles() {
            config.profiles.entry(name).or_insert(profile);
        }
        if let Database { url: Some(url), password: Some(password), .. } = &mut config.database {
            let separator = if url.contains('?') { '&' } else { '?' };
            *url +=
                &format!("{separator}password={}", utf8_percent_encode(password, NON_ALPHANUMERIC));
        }
        config.add_table_routes();
        config.validate().map_err(|Invalid { key, why }| {
            let variable = format!("CULVERT_{}", key.to_uppercase().replace('.', "__"));
            match offset_of(document.into_inner(), &key) {
                _ if std::env::var_os(&variable).is_some_and(|value| !value.is_empty()) => {
                    Fault::fatal(format_args!("{variable}: {why}"), REMEDY)
                }
                Some(offset) => at(offset, &why),
                None => Fault::fatal(format_args!("{key}: {why}"), REMEDY),
            }
        })?;
        Ok(config)
    }

    /// For settings that a program has written.
    pub fn check_text(text: &str) -> Result<(), String> {
        let config: Config =
            toml::from_str(text).map_err(|error| without_values(error.message()))?;
        config.validate().map_err(|Invalid { key, why }| format!("{key}: {why}"))
    }
}

/// serde quotes a value of the wrong type and a URL that does not parse, and either may be a secret.
pub fn without_values(message: &str) -> String {
    let quoted = Regex::new(
        r#"(invalid type: [a-z ]+?|relative URL[a-zA-Z -]*|port number|IPv. address|domain \w+|empty host):? (?:"(?:[^"\\]|\\.)*"|`[^`]*`)|"[^"]*://[^"]*""#,
    );
    quoted.expect("the pattern is valid").replace_all(message, "$1").into_owned()
}

fn read(file: &Path) -> Result<String, Fault> {
    let name = file.display();
    let bytes = std::fs::read(file)
        .map_err(|error| Fault::fatal(format_args!("{name}: {error}"), "Check --config"))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Fault::fatal(format_args!("{name} is not UTF-8"), "Save it as UTF-8")),
    }
}

/// `password` for `password_file`.
fn secret_behind(key: &str) -> Option<&'static str> {
    SECRETS.into_iter().find(|name| key.strip_suffix("_file") == Some(name))
}

/// For a key such as `password_file`: the key `password`, and the file's text without its line end.
fn secret_from(key: &str, file: &str) -> Result<Option<(&'static str, String)>, String> {
    let Some(name) = secret_behind(key) else { return Ok(None) };
    // The file goes unnamed, in case it is the secret itself under the wrong key.
    let bytes = std::fs::read(file).map_err(|error| format!("{key} cannot be read: {error}"))?;
    match encoding_rs::UTF_8.decode(&bytes).0.trim_end_matches(['\r', '\n']) {
        "" => Err(format!("{key} names an empty file")),
        secret => Ok(Some((name, secret.to_owned()))),
    }
}

/// Puts keys in lower case and reads secrets' files. Fails with the offset of the key.
fn fold_keys(table: &mut DeTable<'_>, keeps_case: bool) -> Result<(), (usize, String)> {
    for (mut key, mut value) in std::mem::take(table) {
        let offset = key.span().start;
        if !keeps_case {
            *key.get_mut() = key.get_ref().to_lowercase().into();
            if let Some(file) = value.get_ref().as_str()
                && let Some((name, secret)) =
                    secret_from(key.get_ref(), file).map_err(|why| (offset, why))?
            {
                (*key.get_mut(), *value.get_mut()) = (name.into(), DeValue::String(secret.into()));
            }
        }
        let names = KEEP_CASE.contains(&&**key.get_ref()) && !keeps_case;
        // A payload's template is the user's at every depth.
        if keeps_case || *key.get_ref() != "payload" {
            fold_value(value.get_mut(), names)?;
        }
        if table.insert(key, value).is_some() {
            return Err((offset, "this key is given twice".to_owned()));
        }
    }
    Ok(())
}

fn fold_value(value: &mut DeValue<'_>, keeps_case: bool) -> Result<(), (usize, String)> {
    match value {
        DeValue::Table(table) => fold_keys(table, keeps_case),
        DeValue::Array(items) => {
            items.iter_mut().try_for_each(|item| fold_value(item.get_mut(), false))
        }
        _ => Ok(()),
    }
}

fn overrides() -> Result<config::Map<String, String>, Fault> {
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .filter(|(name, value)| name.to_uppercase().starts_with("CULVERT_") && !value.is_empty());
    let mut overrides = config::Map::new();
    for (variable, value) in variables {
        let lower_case = variable.to_lowercase();
        let refuse = |why: &str| Fault::fatal(format_args!("{variable}: {why}"), REMEDY);
        let Some((section, key)) = lower_case.rsplit_once("__") else {
            match meant_as(&variable, &value) {
                Some(meant) => return Err(refuse(&format!("write it as {meant}"))),
                None => continue,
            }
        };
        let (key, value) =
            secret_from(key, &value).map_err(|why| refuse(&why))?.unwrap_or((key, value));
        if overrides.insert(format!("{section}__{key}"), value).is_some() {
            return Err(refuse("another variable sets this key too"));
        }
    }
    Ok(overrides)
}

/// The setting that a variable would be with one more underscore. Any other is not ours to refuse:
/// Kubernetes sets some for each service whose name begins with `culvert`.
fn meant_as(variable: &str, value: &str) -> Option<String> {
    let is_setting = |name: &String| {
        let name = name.to_lowercase();
        let key = name.rsplit("__").next().unwrap_or_default();
        let of_secret = secret_behind(key).and(name.strip_suffix("_file"));
        let setting = (of_secret.unwrap_or(&name).to_owned(), value.to_owned());
        with_environment(&toml::Table::new(), [setting].into()).is_ok()
    };
    let doubled = |(at, _)| format!("{}_{}", &variable[..at], &variable[at..]);
    variable.match_indices('_').skip(1).map(doubled).find(is_setting)
}

fn with_environment(
    settings: &toml::Table,
    overrides: config::Map<String, String>,
) -> Result<Config, config::ConfigError> {
    let environment = Environment::with_prefix("CULVERT")
        .prefix_separator("_")
        .separator("__")
        .source(Some(overrides));
    (config::Config::builder().add_source(File::from_str(&settings.to_string(), FileFormat::Toml)))
        .add_source(environment)
        .build()?
        .try_deserialize()
}

/// Where the file sets a key such as `routes.2`.
fn offset_of(document: DeTable<'_>, key: &str) -> Option<usize> {
    let root = Spanned::new(0..0, DeValue::Table(document));
    let found = key.split('.').try_fold(&root, |node, step| match step.parse::<usize>() {
        Ok(index) => node.get_ref().get(index),
        Err(_) => node.get_ref().get(step),
    });
    Some(found?.span().start)
}
