//! Rules about the source tree that the compiler does not enforce. `docs/architecture.md` states them.

#![cfg(test)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use walkdir::WalkDir;

const MAX_IMPL_FILES: usize = 5;

/// The files whose `mod` declarations are in layer order, each with the path of its module.
const LAYERED_MODULES: [(&str, &str); 4] = [
    ("src/lib.rs", "crate"),
    ("src/features/mod.rs", "crate::features"),
    ("src/server/mod.rs", "crate::server"),
    ("benches/gateway/main.rs", "crate"),
];

struct SourceFile {
    path: PathBuf,
    /// Without comments.
    code: String,
}

#[test]
fn a_module_imports_only_from_modules_declared_before_it() {
    let mut violations = Vec::new();
    let declarations = Regex::new(r"(?m)^(?:pub\(crate\) )?mod (\w+);").unwrap();
    for (root, module_path) in LAYERED_MODULES {
        let layers = list_captures(&declarations, &fs::read_to_string(root).unwrap());
        assert!(layers.len() >= 3, "{root} declares only {layers:?}");
        for (index, layer) in layers.iter().enumerate() {
            let base = Path::new(root).with_file_name(layer);
            let files = [read_sources(&base), read_sources(&base.with_extension("rs"))];
            assert!(files.iter().any(|files| !files.is_empty()), "no file for {}", base.display());
            for file in files.iter().flatten() {
                let depth = get_module_depth(&file.path, &base);
                for import in list_sibling_imports(&file.code, module_path, depth) {
                    if layers[index + 1..].contains(&import) {
                        violations.push(format!("{} imports {import}", file.path.display()));
                    }
                }
            }
        }
    }
    assert_eq!(violations, Vec::<String>::new());
}

#[test]
fn sibling_imports_are_found_in_every_form() {
    let code =
        "use crate::a::X; use crate::{b::{Y, Z}, c}; let _ = super::super::d::f(); use super::e;";
    assert_eq!(list_sibling_imports(code, "crate", 2), ["a", "b", "c", "d"]);
}

#[test]
fn no_type_has_impl_blocks_in_more_than_five_files() {
    let definition = Regex::new(r"(?-u:\b)(?:struct|enum) (\w+)").unwrap();
    let header =
        Regex::new(r"(?m)^\s*impl(?-u:\b)(?:<[^{]*?>)?\s+(?:[^{]*?\sfor\s+)?(\w+)").unwrap();
    // A file that defines a type with the same name is taken to implement its own.
    let mut foreign_impls = BTreeMap::<String, BTreeSet<PathBuf>>::new();
    let mut defined_types = BTreeSet::new();
    for file in read_sources(Path::new("src")) {
        let local_types = list_captures(&definition, &file.code);
        for name in list_captures(&header, &file.code) {
            if !local_types.contains(&name) {
                foreign_impls.entry(name).or_default().insert(file.path.clone());
            }
        }
        defined_types.extend(local_types);
    }
    foreign_impls.retain(|name, _| defined_types.contains(name));
    assert!(!foreign_impls.is_empty(), "no impl block was found outside its type's file");
    // The defining file is one more.
    foreign_impls.retain(|_, files| files.len() + 1 > MAX_IMPL_FILES);
    assert_eq!(foreign_impls, BTreeMap::new());
}

#[test]
fn the_manual_lists_exactly_the_error_codes_in_the_source() {
    let constructor = Regex::new(
        r#"(?:ErrorCode|Self)::(?:not_found|conflict|invalid|unavailable|outcome_unknown|forbidden_as|conflict_as|unauthenticated)\(\s*"(\w+)""#,
    )
    .unwrap();
    let sources = read_sources(Path::new("src"));
    let defined: BTreeSet<_> =
        sources.iter().flat_map(|file| list_captures(&constructor, &file.code)).collect();
    let manual = fs::read_to_string("docs/errors.md").unwrap();
    let documented: BTreeSet<_> =
        list_captures(&Regex::new(r"(?m)^\| `(\w+)` \|").unwrap(), &manual).into_iter().collect();
    assert!(defined.len() > 20, "only {defined:?} were found");
    assert_eq!(
        defined.symmetric_difference(&documented).collect::<Vec<_>>(),
        Vec::<&String>::new()
    );
}

/// `path` is a file or a directory, and may be absent.
fn read_sources(path: &Path) -> Vec<SourceFile> {
    let paths = WalkDir::new(path).into_iter().flatten().map(walkdir::DirEntry::into_path);
    paths
        .filter(|path| path.extension().is_some_and(|extension| extension == "rs"))
        .map(|path| {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.split_inclusive('\n');
            let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
            SourceFile { path, code }
        })
        .collect()
}

/// How many `super::` lead from the module in `file` to the parent of the layer at `base`.
fn get_module_depth(file: &Path, base: &Path) -> usize {
    let Ok(relative) = file.strip_prefix(base) else { return 1 };
    relative.components().count() + usize::from(!file.ends_with("mod.rs"))
}

/// The children of `module_path` that `code` names, by that path or through `depth` times `super::`.
fn list_sibling_imports(code: &str, module_path: &str, depth: usize) -> Vec<String> {
    static TREE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^(\w+|\{[^;]*\})").unwrap());
    static NESTED_PATH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"::(?:\{[^{}]*\}|\w+)").unwrap());
    static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\w+)").unwrap());

    let mut imports = Vec::new();
    for prefix in [format!("{module_path}::"), "super::".repeat(depth)] {
        for tree in code.split(&prefix).skip(1).flat_map(|rest| list_captures(&TREE, rest)) {
            imports.extend(list_captures(&NAME, &NESTED_PATH.replace_all(&tree, "")));
        }
    }
    imports
}

fn list_captures(pattern: &Regex, text: &str) -> Vec<String> {
    pattern.captures_iter(text).map(|captures| captures[1].to_owned()).collect()
}
