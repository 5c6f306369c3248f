scdoc = find_program('scdoc', required: get_option('man'))
if scdoc.found()
  foreach page : [
    'ironctl-allow.1',
    'ironctl-doctor.1',
    'ironctl-exec.1',
    'ironctl-http.7',
    'ironctl-image.1',
    'ironctl-mcp-install.1',
    'ironctl-mcp.1',
    'ironctl-policy.5',
    'ironctl-quarantine.1',
    'ironctl-run.1',
    'ironctl-scan.1',
    'ironctl-session.1',
    'ironctl-setup.1',
    'ironctl-sh.1',
    'ironctl-undo.1',
    'ironctl.1',
  ]
    custom_target(
      input: page + '.scd',
      output: page,
      command: scdoc,
      feed: true,
      capture: true,
      install: true,
      install_dir: get_option('mandir') / 'man' + page.split('.')[-1],
    )
  endforeach
endif
