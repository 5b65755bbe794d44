AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: An MCP gateway as one Lambda function behind a function URL

# Add a parameter and a variable for each further key, and for each ${NAME} that the config uses.
Parameters:
  GatewaySecret:
    Type: String
    NoEcho: true
    MinLength: 32
    Description: GATEWAY_SECRET, from which every signing and encryption key derives
  AgentKey:
    Type: String
    NoEcho: true
    MinLength: 1
    Description: GATEWAY_AGENT_KEY, the agent's Bearer key
  HumanKey:
    Type: String
    NoEcho: true
    Default: ""
    Description: GATEWAY_HUMAN_KEY, the admin's key or its hash. If empty, the admin cannot sign in
  DirectoryKey:
    Type: String
    NoEcho: true
    Default: ""
    Description: GATEWAY_DIRECTORY_KEY, for health checks. May be empty
  DatabaseUrl:
    Type: String
    NoEcho: true
    Default: ""
    Description: DATABASE_URL of a Postgres. A config with servers needs it, unless Store is log
  Store:
    Type: String
    Default: ""
    AllowedValues: ["", log]
    Description: GATEWAY_STORE. Set it to log to run without a database

Resources:
  Gateway:
    Type: AWS::Serverless::Function
    Properties:
      # Made by `cargo lambda build --release --bin governed-mcp-function`.
      # Not the checkout itself, which an unbuilt `sam deploy` would upload with its .env.
      CodeUri: target/lambda/governed-mcp-function
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [x86_64]
      MemorySize: 512
      Timeout: 300
      FunctionUrlConfig:
        AuthType: NONE # The gateway checks the keys.
        InvokeMode: BUFFERED
      Environment:
        Variables:
          GATEWAY_SECRET: !Ref GatewaySecret
          GATEWAY_AGENT_KEY: !Ref AgentKey
          GATEWAY_HUMAN_KEY: !Ref HumanKey
          GATEWAY_DIRECTORY_KEY: !Ref DirectoryKey
          DATABASE_URL: !Ref DatabaseUrl
          GATEWAY_STORE: !Ref Store

Outputs:
  McpUrl:
    Description: The address for MCP clients
    Value: !Sub ${GatewayUrl.FunctionUrl}mcp
