// What the relay keeps in Claude Code's memory: the session's pinned limits and totals.
export type Pin = string | null

declare module 'claude-code' {
  interface PluginState {
    'mcp-cost': { pin: Pin }
  }
}
