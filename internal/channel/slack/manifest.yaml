display_information:
  name: sayso
  description: Asks for a person's approval before an AI agent acts
features:
  bot_user:
    display_name: sayso
oauth_config:
  scopes:
    bot:
      - chat:write
settings:
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
  org_deploy_enabled: false
  token_rotation_enabled: false
