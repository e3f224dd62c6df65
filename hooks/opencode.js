// mcp-cost's plugin for OpenCode. It reports to the guard and carries out its verdicts.
import { spawn } from "node:child_process"
import { randomUUID } from "node:crypto"

const INSTALLED = "" // `mcp-cost install` writes the folder that holds hooks/run.sh here.
const SCRIPT = `${INSTALLED || process.env.MCP_COST_PLUGIN}/hooks/run.sh`
const TICKET_HEADER = "x-mcp-cost-ticket"
const LOGIN_KEY = "opencode-oauth-dummy-key" // What OpenCode gives a provider in place of a key.
const FILE_BYTES = 90_000 // What an attachment is taken to weigh.
const CANNOT_RUN = "mcp-cost: Stopped, because its hooks cannot run. `mcp-cost doctor` says more."

// Requests that are waiting or under way, by ticket.
const requests = new Map()

export const McpCost = async ({ client, directory }) => {
  if (INSTALLED && process.env.MCP_COST_PLUGIN) return {} // `mcp-cost run` brings its own copy.
  const loops = new Map()
  let watched = /./
  if (!globalThis.fetch.isWatched) watchResponses()

  function tell(message, duration = 15_000) {
    if (message) client.tui.showToast({ body: { message, variant: "warning", duration } }).catch(() => {})
    if (message && process.argv.includes("run")) console.error(message)
  }

  // A subagent is a session of its own, and spends from the one at the top.
  function loopOf(id) {
    async function find() {
      const { data } = await client.session.get({ path: { id } })
      const parent = data?.parentID && (await loopOf(data.parentID))
      const loop = { id, root: parent?.root ?? id, agent: parent ? id : "", news: {} }
      if (!parent) await ask(loop, "SessionStart")
      return loop
    }
    if (!loops.has(id)) loops.set(id, find())
    return loops.get(id)
  }

  function ask(loop, event, fields = {}, request = {}) {
    const payload = { hook_event_name: event, session_id: loop.root, agent: loop.agent, cwd: directory }
    const hook = spawn("sh", [SCRIPT, "hook", "opencode", event], { stdio: ["pipe", "pipe", "ignore"] })
    let unread = "", answer = {}, reminder
    hook.stdin.on("error", () => {}).end(JSON.stringify({ ...payload, ...fields }))
    hook.stdout.setEncoding("utf8").on("data", (text) => {
      const lines = (unread + text).split("\n")
      unread = lines.pop()
      for (const line of lines.map(parsed)) {
        if (!("waiting" in line)) answer = line
        clearInterval(reminder)
        if (!line.waiting) continue
        tell(line.waiting, 4000)
        if (!process.argv.includes("run")) reminder = setInterval(() => tell(line.waiting, 4000), 3000)
      }
    })
    return new Promise((resolve) => {
      request.cancel = () => hook.kill()
      const end = (code) => {
        clearInterval(reminder)
        if (answer.systemMessage !== answer.stopReason) tell(answer.systemMessage)
        resolve(code === 0 || event !== "BeforeModel" ? answer : { stopReason: CANNOT_RUN })
      }
      hook.on("error", end).on("close", end)
    })
  }

  function settle(request, fields) {
    const { loop, facts } = request
    if (!requests.delete(facts.ticket)) return
    loop.booked = Promise.all([loop.booked, ask(loop, "AfterModel", { ...facts, ...fields })]).then(() => {})
  }

  const requestsOf = (loop) => [...requests.values()].filter((one) => one.loop === loop && !one.facts.aside)

  return {
    async config(config) {
      const server = { type: "local", command: ["sh", SCRIPT, "cli", "serve"], timeout: 30_000 }
      if (!process.env.MCP_COST_NO_TOOLS) config.mcp = { "mcp-cost": server, ...config.mcp }
    },

    async "shell.env"({ sessionID }, { env }) {
      if (sessionID) env.MCP_COST_OPENCODE_SESSION = (await loopOf(sessionID)).root
    },

    async "chat.message"({ sessionID }, { message, parts }) {
      const typed = parts.filter((part) => !part.synthetic)
      const text = typed.map((part) => part.text ?? "").join("").slice(0, 4096)
      const loop = await loopOf(sessionID)
      loop.news.prompt = { text, synthetic: !typed.length, agent_type: message.agent }
      loop.promptBytes = bytes(parts)
    },

    // Once before each request of a loop, and not before its retries.
    async "experimental.chat.messages.transform"(_, { messages }) {
      if (!messages.length) return
      const loop = await loopOf(messages[0].info.sessionID)
      const last = messages.findLastIndex(({ info }) => info.role === "assistant")
      const tools = (messages[last]?.parts ?? []).filter((part) => part.type === "tool")
      const partsOf = (some) => some.flatMap((message) => message.parts)
      loop.news.all_bytes = bytes(partsOf(messages))
      loop.news.new_bytes = bytes([...tools, ...partsOf(messages.slice(last + 1))])
      loop.news.calls = tools.map(({ tool, state }) => ({ tool, input: state.input, result: state.output ?? state.error }))
    },

    async "chat.params"({ sessionID, agent, model, provider }, params) {
      const loop = await loopOf(sessionID), aside = agent === "title"
      const facts = {
        ticket: `live:${randomUUID()}`,
        model: model.api?.id ?? model.id,
        provider: model.providerID,
        tier: params.options?.serviceTier ?? params.options?.speed,
        login: provider.options?.apiKey === LOGIN_KEY,
        rates: model.cost,
        aside,
      }
      if (!aside) requestsOf(loop).forEach((failed) => settle(failed, {}))
      await loop.booked
      const request = { loop, facts, agent, settle: (fields) => settle(request, fields) }
      const { thinking, reasoningConfig } = params.options ?? {}
      const size = { maximum: params.maxOutputTokens, longest: model.limit?.output, thinking: (thinking ?? reasoningConfig)?.budgetTokens }
      const news = aside ? { all_bytes: loop.promptBytes } : loop.news
      if (!aside) loop.news = { all_bytes: news.all_bytes }
      requests.set(facts.ticket, request)
      const answer = await ask(loop, "BeforeModel", { ...facts, ...size, ...news }, request)
      request.cancel = undefined
      if (answer.stopReason) {
        settle(request, {})
        throw new Error(answer.stopReason)
      }
      // A title is in no event, so one that cannot be watched is booked at its estimate.
      if (aside) setTimeout(() => request.read || settle(request, { cut: true }), 5000).unref()
      else facts.message = loop.message
      if (answer.watched) watched = new RegExp(answer.watched, "i")
      if (answer.cap) params.maxOutputTokens = answer.cap
      loop.context = answer.context ?? loop.context
    },

    async "chat.headers"({ sessionID, agent }, { headers }) {
      const own = [...requests.values()].findLast((one) => one.loop.id === sessionID && one.agent === agent)
      if (own) headers[TICKET_HEADER] = own.facts.ticket
    },

    async "tool.execute.before"({ tool, sessionID, callID }, { args }) {
      if (!watched.test(`${tool} ${JSON.stringify(args)}`)) return
      const loop = await loopOf(sessionID)
      const answer = await ask(loop, "BeforeTool", { id: callID, tool, input: args })
      if (answer.stopReason) throw new Error(answer.stopReason)
      // An answer that cannot be watched is reported only after its subagent, which would wait for its hold.
      for (const one of tool === "task" ? requestsOf(loop) : []) {
        await one.read
        if (requests.has(one.facts.ticket)) await ask(loop, "AfterModel", one.facts)
      }
    },

    async "tool.execute.after"({ sessionID }, result) {
      const loop = await loopOf(sessionID)
      if (!loop.context || typeof result.output !== "string") return
      result.output += `\n\n${loop.context}`
      loop.context = ""
    },

    async dispose() {
      for (const loop of await Promise.all(loops.values())) {
        await loop.booked
        if (!loop.agent) await ask(loop, "SessionEnd")
      }
    },

    async event({ event: { type, properties } }) {
      const loop = await loops.get(properties?.sessionID ?? properties?.info?.sessionID ?? properties?.part?.sessionID)
      if (!loop) return
      if (type === "message.updated" && properties.info.role === "assistant" && !properties.info.time.completed) {
        loop.message = properties.info.id
      } else if (type === "message.part.updated" && properties.part.type === "step-finish") {
        const { messageID, tokens, reason } = properties.part
        const own = requestsOf(loop).find((one) => one.facts.message === messageID)
        if (own) settle(own, { tokens, ending: reason })
      } else if (type === "session.compacted") {
        loop.news.compacted = true
      } else if (type === "session.idle") {
        for (const one of requestsOf(loop)) {
          if (one.cancel) one.cancel()
          else settle(one, { cut: Boolean(one.read), ...one.seen })
        }
        loop.booked = Promise.resolve(loop.booked).then(() => ask(loop, "Idle"))
      }
    },
  }
}

// OpenCode reports an answer's usage only once its tools have run, and a title's never. Meanwhile
// its money would stay held, so the usage is read from the stream, which passes on unchanged.
function watchResponses() {
  const send = globalThis.fetch
  async function watching(resource, options) {
    const request = requests.size && requests.get(new Headers(options?.headers).get(TICKET_HEADER))
    if (!request) return send(resource, options)
    let done
    request.read = new Promise((resolve) => (done = resolve))
    const response = await send(resource, options).catch((error) => {
      done(request.settle({ cut: error?.name === "AbortError" }))
      throw error
    })
    if (!response.ok || !response.body) return done(request.settle({})), response
    const [theirs, ours] = response.body.tee()
    read(request, ours).finally(done)
    return new Response(theirs, response)
  }
  globalThis.fetch = Object.assign(watching, send, { isWatched: true })
}

async function read(request, stream) {
  const seen = (request.seen = {})
  let unread = ""
  try {
    for await (const text of stream.pipeThrough(new TextDecoderStream())) {
      const lines = (unread + text).split("\n")
      unread = lines.pop()
      for (const line of lines) if (/^data:.*"(usage|finish_?[rR]eason)/.test(line)) note(seen, parsed(line.slice(5)))
    }
    if (seen.usage) request.settle({ ...seen, cut: !seen.ending })
  } catch {
    request.settle({ ...seen, cut: true })
  }
}

// One event of Anthropic's, OpenAI's or Google's stream.
function note(seen, event) {
  const whole = event.message ?? event.response ?? event
  for (const [name, value] of Object.entries(whole.usage ?? whole.usageMetadata ?? {})) {
    if (value !== null) seen.usage = { ...seen.usage, [name]: value }
  }
  if (whole.service_tier) seen.tier = whole.service_tier
  const choice = whole.choices?.[0] ?? whole.candidates?.[0]
  const status = whole.usage && whole.status && (whole.incomplete_details?.reason ?? whole.status)
  seen.ending = event.delta?.stop_reason ?? choice?.finish_reason ?? choice?.finishReason ?? status ?? seen.ending
}

function parsed(text) {
  try {
    return Object(JSON.parse(text))
  } catch {
    return {}
  }
}

function bytes(parts) {
  const weigh = ({ type, text, state }) =>
    type === "file" ? FILE_BYTES : Buffer.byteLength(text ?? state?.output ?? "") + bytes(state?.attachments ?? [])
  return parts.reduce((sum, part) => sum + weigh(part), 0)
}
