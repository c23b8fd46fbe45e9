# A power supply for PyVISA-sim.
spec: "1.1"
devices:
  supply:
    eom:
      ASRL INSTR: {q: "\r\n", r: "\n"}
    dialogues:
      - {q: "*IDN?", r: "Example,PS-30,0,1.0"}
      - {q: "MEAS:CURR?", r: "+1.25000E-02"}
    error:
      error_queue:
        - {q: "SYST:ERR?", default: '0,"No error"', command_error: '-100,"Command error"'}
    properties:
      voltage:
        default: 0.0
        getter: {q: "VOLT?", r: "{:+.5E}"}
        setter: {q: "VOLT {:.3f}"}
        specs: {min: 0, max: 30, type: float}
      output:
        default: 0
        getter: {q: "OUTP?", r: "{:d}"}
        setter: {q: "OUTP {:d}"}
        specs: {valid: [0, 1], type: int}
resources:
  ASRL2::INSTR: {device: supply}
