// What the relay keeps in Claude Code's memory: the session's limits and totals.
export type Saved = string | null
// And what it adds to a later worker's environment.
export type Env = Record<string, string> | null

declare module 'claude-code' {
  interface PluginState {
    'mcp-cost': { saved: Saved; env: Env; line: string }
  }
}
