// The requests that the viewer makes of the app.

class ServerError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** The name under which this browser holds cases, and signs labels while there are no accounts. */
function clientId() {
  localStorage.renalClientId ??= `ohif-${crypto.getRandomValues(new Uint32Array(1))[0].toString(16)}`;
  return localStorage.renalClientId;
}

async function request(method, path, query, body) {
  const headers = typeof body === "string" ? { "Content-Type": "application/json" } : {};
  const address = `${path}?${new URLSearchParams(query)}`;
  const response = await fetch(address, { method, headers, body, cache: "no-store" }).catch(() => {
    throw new ServerError("The server does not answer.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const cause = typeof detail === "string" ? detail : `the server answered ${response.status}`;
  throw new ServerError(cause[0].toUpperCase() + cause.slice(1), response.status);
}

function form(params, label) {
  const fields = new FormData();
  fields.set("params", JSON.stringify({ ...params, client_id: clientId() }));
  if (label) fields.set("label", label, "label.nii.gz");
  return fields;
}

async function worklist(action, query, fields) {
  const body = JSON.stringify({ ...fields, client_id: clientId() });
  return (await request("POST", `/activelearning/${action}`, query, body)).json();
}

/** Leases the next case, and gives its address, or null if none is free. */
export async function nextCase() {
  const { id } = await worklist("random", {}, { modalities: ["CT", "MR"] });
  return id ? `/ohif/open?${new URLSearchParams({ image: id })}` : null;
}

/** One scan on the server. Labels travel as .nii.gz blobs. */
export class Case {
  constructor({ image, model, segments }) {
    this.image = image;
    this.model = model;
    this.labelInfo = segments.map(({ name, value }) => ({ name, idx: value }));
  }

  /** The author, version and `pending` of the final label, or null if there is none. */
  async finalInfo() {
    try {
      return await (await request("GET", "/datastore/label/info", { label: this.image })).json();
    } catch (error) {
      if (error.status === 404) return null;
      throw error;
    }
  }

  async finalLabel(version) {
    return (await request("GET", "/datastore/label", { image: this.image, version })).blob();
  }

  async measurements(version) {
    return (await this.#infer("measure", "json", { version })).json();
  }

  async draft() {
    const parts = await (await this.#infer(this.model, "all", {})).formData();
    return { file: parts.get("image"), figures: JSON.parse(parts.get("params")) };
  }

  async uncertainty() {
    return (await this.#infer("uncertainty", "image", {})).blob();
  }

  async corrected(file, name, clicks) {
    const points = (adds) => clicks.filter((click) => click.adds === adds).map(({ ijk }) => ijk);
    const params = { label: name, foreground: points(true), background: points(false) };
    Object.assign(params, { whole: true, label_info: this.labelInfo });
    return (await this.#infer("auto_clicks", "image", params, file)).blob();
  }

  async submit(file) {
    const fields = form({ label_info: this.labelInfo }, file);
    return (await request("PUT", "/datastore/label", { image: this.image }, fields)).json();
  }

  /** Takes or renews the lease, and gives the name of whoever else has it. */
  async hold() {
    const { holder, yours } = await worklist("hold", { image: this.image });
    return yours ? null : holder;
  }

  skip(reason) {
    return worklist("skip", { image: this.image }, { reason });
  }

  #infer(task, output, params, label) {
    const fields = form({ ...params, result_extension: ".nii.gz" }, label);
    return request("POST", `/infer/${task}`, { image: this.image, output }, fields);
  }
}
