//! The `init` command.

use serde_json::json;

use crate::support::{
    MockServer, ProtocolMode, TestEnvironment, assert_contains, config_with_upstream,
};

#[tokio::test]
async fn creates_a_working_gateway_without_storing_the_human_key() {
    let environment = TestEnvironment::empty();
    let output = environment.run_cli(&["init"]).await.expect_success();
    let human_key = output.split_whitespace().find(|word| word.starts_with("gmcp_")).unwrap();
    let env = environment.read_file(".env");
    let agent_key = env.lines().find_map(|line| line.strip_prefix("GATEWAY_AGENT_KEY=")).unwrap();
    assert!(!env.contains(human_key) && !output.contains(agent_key));
    assert_contains(environment.read_file(".gitignore"), ".env");

    let gateway = environment.serve().await;
    for (key, kind) in [(human_key, "human"), (agent_key, "agent")] {
        assert_eq!(
            gateway.client(key).list_tools(json!({})).await.governed_meta()["principal"]["kind"],
            kind
        );
    }
    assert_eq!(gateway.client("mcp_agt_payops_demo").list_tools(json!({})).await.status, 401);
}

#[tokio::test]
async fn preserves_existing_file_contents() {
    let environment = TestEnvironment::empty();
    environment.write_file(".env", "# mine\nGATEWAY_AGENT_KEY=kept");
    environment.write_file(".gitignore", "build\n.env/\n.env*/");
    environment.write_file(".dockerignore", "**/.env*\n**/.governed-mcp\n");
    environment.run_cli(&["init"]).await.expect_success();
    assert_eq!(environment.read_file(".dockerignore").lines().count(), 2);
    let read_files =
        || [".env", ".gitignore", "gateway.json"].map(|name| environment.read_file(name));
    let contents = read_files();
    assert!(
        contents[0].starts_with("# mine\nGATEWAY_AGENT_KEY=kept\n")
            && contents[1].starts_with("build\n")
    );
    assert_contains(&contents[1], "\n.env\n");
    assert_eq!(contents[0].matches("GATEWAY_AGENT_KEY").count(), 1);

    environment.run_cli(&["init"]).await.expect_success();
    assert_eq!(read_files(), contents);
}

#[tokio::test]
async fn writes_through_dangling_symlinks() {
    let environment = TestEnvironment::empty();
    let names = [".env", ".gitignore", "gateway.json", "gateway.lock.json"];
    std::fs::create_dir(environment.get_path("kept")).unwrap();
    for name in names {
        std::os::unix::fs::symlink(format!("kept/{name}"), environment.get_path(name)).unwrap();
    }
    environment.run_cli(&["init"]).await.expect_success();
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let server = json!({ "url": mock.url, "headers": { "Token": "t" } });
    environment.write_file("theirs.json", json!({ "servers": { "a": server } }).to_string());
    environment.run_cli(&["init", "--from", "theirs.json"]).await.expect_success();
    environment.run_cli(&["lock"]).await.expect_success();
    assert_contains(environment.read_file("kept/gateway.lock.json"), "echo");
    assert!(names.iter().all(|name| environment.get_path(name).is_symlink()));
    assert_contains(environment.read_file("kept/.env"), "GATEWAY_SECRET=");
    assert_contains(environment.read_file("kept/.env"), "A_TOKEN=t");
}

#[tokio::test]
async fn env_file_values_reach_the_upstream_unchanged() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let mut config = config_with_upstream(&mock);
    config["mcpServers"]["up"]["headers"] = json!({ "x-key": "${TOK}" });
    let environment = TestEnvironment::new(&config);
    let cases = [
        ("TOK=ab$cdef12", "ab$cdef12"),
        (r#"TOK="xy$zw-9 ${A}" # note"#, "xy$zw-9 ${A}"),
        (r#"TOK=#a"b"c\n=${A} # it's"#, r#"#a"b"c\n=${A}"#),
        (r#"export TOK = "a\$\"\\\d""#, r#"a$"\\d"#),
        (r"TOK='a\n$A'", r"a\n$A"),
    ];
    for (line, expected) in cases {
        environment
            .write_file(".env", format!("A=1\r\nB= # none\r\nC=\"two\r\nlines\"\r\n{line}\r\n"));
        environment.run_cli(&["lock"]).await.expect_success();
        assert_eq!(mock.recorded_requests().pop().unwrap().header("x-key"), Some(expected));
    }
}
